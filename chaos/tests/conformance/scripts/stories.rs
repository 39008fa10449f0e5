//! Scripts written out: cases that random ones reach too seldom, or must steer round.

use bailee_chaos::wire::AcquireMode;

use super::step::{
    ACCEPT, AMPLE, AckBatch, Epoch, Fetch, MemberIndex, Offsets, Plan, REJECT, RELEASE, Share, Step,
};

pub struct Story {
    pub name: &'static str,
    pub plan: Plan,
    pub steps: Vec<Step>,
}

pub fn stories() -> Vec<Story> {
    let story = |name, plan, steps: &[Step]| Story { name, plan, steps: steps.to_vec() };
    let plain = Plan::default;
    let close = |member| Step::Share(Share { epoch: Epoch::Close, ..Share::by(member) });
    let delete = |before| Step::DeleteRecords { partition: 0, before };
    let forget = |member| fetch_with(member, Epoch::Next, Fetch { forget: vec![0], ..Fetch::up_to(0) });
    let five_of_both = |member| fetch_with(member, Epoch::Open, Fetch { add: vec![0, 1], ..exactly(5) });
    vec![
        story("100 records released to the limit", plain(), &releasing(100, &[100, 100, 100, 50, 1, 1])),
        story(
            "512 records released to the limit",
            Plan { delivery_limit: 10, ..plain() },
            &releasing(512, &[512, 512, 512, 512, 512, 256, 128, 64, 32, 1, 1]),
        ),
        story(
            "two members share a batch and one closes",
            plain(),
            &[produce(9), open(0, exactly(3)), open(1, exactly(3)), fetch(0), close(0), fetch(1)],
        ),
        story(
            "held records are deleted",
            plain(),
            &[
                produce(20),
                open(0, Fetch::up_to(20)),
                delete(11),
                ack(0, 1..=15, ACCEPT),
                ack(0, 16..=20, RELEASE),
                fetch(0),
                Step::DescribeOffsets,
            ],
        ),
        story(
            "waiting records are deleted",
            plain(),
            &[produce(20), delete(11), Step::DescribeOffsets, open(0, Fetch::up_to(20)), fetch(0)],
        ),
        story(
            "a batch is cut while older records are held",
            plain(),
            &[produce(2), open(0, Fetch::up_to(2)), produce(10), delete(8), fetch(0)],
        ),
        story(
            "a range straddles the start of an idle partition",
            plain(),
            &[open(0, exactly(1)), ack(0, 0..=1, ACCEPT)],
        ),
        story(
            "another member's deleted records are acknowledged",
            plain(),
            &[produce(2), open(0, exactly(2)), open(1, exactly(2)), delete(3), ack(1, 1..=2, ACCEPT)],
        ),
        story(
            "all held records are deleted",
            plain(),
            &[produce(2), open(0, exactly(2)), delete(3), ack(0, 3..=3, ACCEPT)],
        ),
        story(
            "a held batch lies within the byte limit",
            plain(),
            &[
                produce(1),
                open(0, exactly(1)),
                produce(9),
                open(1, exactly(9)),
                produce(1),
                ack(0, 1..=1, RELEASE),
                fetch_with(0, Epoch::Next, Fetch { max_bytes: 250, ..Fetch::up_to(5) }),
            ],
        ),
        story(
            "ranges touch or start below zero",
            plain(),
            &[open(0, exactly(1)), acks(0, &[0..=0, 0..=0], ACCEPT), ack(0, -1..=0, ACCEPT)],
        ),
        story(
            "finished records are acknowledged again",
            plain(),
            &[
                produce(3),
                open(0, Fetch::up_to(3)),
                ack(0, 3..=3, ACCEPT),
                ack(0, 3..=3, ACCEPT),
                ack(0, 1..=1, REJECT),
                ack(0, 1..=1, ACCEPT),
            ],
        ),
        story(
            "a holder reopens its session",
            plain(),
            &[produce(3), open(0, exactly(3)), open(0, exactly(3))],
        ),
        story(
            "a holder forgets the partition and closes",
            plain(),
            &[produce(3), open(0, exactly(3)), forget(0), open(1, exactly(3)), close(0), fetch(1)],
        ),
        story(
            "a batch is larger than the lock cap",
            Plan { lock_cap: 100, ..plain() },
            &[produce(150), open(0, Fetch::up_to(10))],
        ),
        story(
            "one record is stuck at the start of a full span",
            Plan { lock_cap: 100, ..plain() },
            &[produce(100), produce(5), open(0, exactly(100)), fetch(0), ack(0, 2..=100, ACCEPT), fetch(0)],
        ),
        story(
            "two partitions compete for one budget",
            Plan { partitions: 2, ..plain() },
            &[produce(20), Step::Produce { partition: 1, records: 20 }, five_of_both(0), five_of_both(1)],
        ),
    ]
}

/// Fetches one batch again and again, and releases as many records as each fetch should bring.
fn releasing(records: i64, grants: &[i64]) -> Vec<Step> {
    let rounds = grants.iter().flat_map(|&size| [fetch(0), ack(0, 1..=size, RELEASE)]);
    [produce(records), open(0, Fetch::up_to(0))].into_iter().chain(rounds).chain([fetch(0)]).collect()
}

fn produce(records: i64) -> Step {
    Step::Produce { partition: 0, records }
}

fn exactly(records: i32) -> Fetch {
    Fetch { mode: AcquireMode::RecordLimit, ..Fetch::up_to(records) }
}

fn open(member: MemberIndex, fetch: Fetch) -> Step {
    fetch_with(member, Epoch::Open, Fetch { add: vec![0], ..fetch })
}

fn fetch(member: MemberIndex) -> Step {
    fetch_with(member, Epoch::Next, Fetch::up_to(AMPLE))
}

fn fetch_with(member: MemberIndex, epoch: Epoch, fetch: Fetch) -> Step {
    Step::Share(Share { epoch, fetch: Some(fetch), ..Share::by(member) })
}

fn ack(member: MemberIndex, offsets: Offsets, ack: i8) -> Step {
    acks(member, &[offsets], ack)
}

fn acks(member: MemberIndex, ranges: &[Offsets], ack: i8) -> Step {
    let batches = ranges.iter().map(|offsets| AckBatch { offsets: offsets.clone(), types: vec![ack] });
    Step::Share(Share { acks: [(0, batches.collect())].into(), ..Share::by(member) })
}
