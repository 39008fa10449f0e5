//! Where a group starts, and describing, altering and deleting its offsets.

use anyhow::Result;
use bailee_chaos::queue::Queue;
use bailee_chaos::record::Delivery;
use bailee_chaos::wait::until;
use bailee_chaos::wire::groups::{delete_offsets_request, progress_request, reset_request};
use bailee_chaos::wire::{Ack, text};
use kafka_protocol::ResponseError::NotLeaderOrFollower;
use kafka_protocol::messages::describe_share_group_offsets_request::DescribeShareGroupOffsetsRequestTopic;

use super::interview::{Interview, sorted};

pub fn ask(it: &mut Interview) -> Result<()> {
    administer_a_missing_group(it)?;
    rewind(it)?;
    start_late(it)?;
    add_partitions(it)
}

fn administer_a_missing_group(it: &mut Interview) -> Result<()> {
    let queue = it.queue("unborn", 2, "latest")?;
    queue.fill(10)?;
    describe(it, "of a missing group", "unborn", None)?;
    describe(it, "of a missing group in a topic", "unborn", Some(("unborn", 0)))?;
    describe(it, "of a nameless group", "", None)?;
    delete(it, "of a missing group", "unborn", "unborn")?;
    delete(it, "of a nameless group", "", "unborn")?;
    reset(it, "a nameless group", "", "unborn", 0, 1)?;
    reset(it, "a missing group", "unborn", "unborn", 0, 4)?;
    let state = it.connection.describe_group("unborn")?.group_state;
    it.note("the state of a group that a reset made", state);
    describe(it, "after a reset of one partition", "unborn", None)?;
    describe(it, "of the other partition", "unborn", Some(("unborn", 1)))?;
    describe(it, "of a missing topic", "unborn", Some(("missing", 0)))?;
    reset(it, "in a missing topic", "unborn", "missing", 0, 1)?;
    reset(it, "in a missing partition", "unborn", "unborn", 2, 1)?;
    reset(it, "in a negative partition", "unborn", "unborn", -1, 1)?;
    for start in [10, 99, -1] {
        reset(it, &format!("to {start}"), "unborn", "unborn", 0, start)?;
        describe(it, &format!("after a reset to {start}"), "unborn", Some(("unborn", 0)))?;
    }
    reset(it, "to -5", "unborn", "unborn", 0, -5)?;
    it.topic("unread", 1)?;
    delete(it, "in a missing topic", "unborn", "missing")?;
    delete(it, "in a topic never read", "unborn", "unread")?;
    delete(it, "in a topic that was reset", "unborn", "unborn")?;
    delete(it, "a second time", "unborn", "unborn")?;
    describe(it, "once deleted", "unborn", None)
}

fn rewind(it: &mut Interview) -> Result<()> {
    let queue = it.queue("rewound", 1, "earliest")?;
    queue.fill(6)?;
    let mut member = queue.join()?;
    describe(it, "before any fetch", "rewound", None)?;
    let held = member.hold(6)?;
    describe(it, "after the first fetch", "rewound", None)?;
    member.acknowledge(&held[2..4], Ack::Reject)?;
    member.acknowledge(&held[4..], Ack::Release)?;
    describe(it, "with records held, dead and released", "rewound", None)?;
    reset(it, "a group with a member", "rewound", "rewound", 0, 0)?;
    delete(it, "of a group with a member", "rewound", "rewound")?;
    member.close(&held[..2])?;
    member.leave()?;
    drop(member);

    reset(it, "an empty group", "rewound", "rewound", 0, 1)?;
    describe(it, "after rewinding", "rewound", None)?;
    work_off(it, "after rewinding", &queue)?;
    delete(it, "of an empty group", "rewound", "rewound")?;
    work_off(it, "after deleting the offsets", &queue)?;
    it.connection.delete_group("rewound")?;
    describe(it, "of a deleted group", "rewound", None)?;
    work_off(it, "after deleting the group", &queue)?;
    it.connection.delete_topic("rewound")?;
    it.settle()?;
    describe(it, "of a deleted topic", "rewound", Some(("rewound", 0)))
}

fn start_late(it: &mut Interview) -> Result<()> {
    let queue = it.queue("late", 1, "latest")?;
    queue.produce(0, &["before joining"])?;
    let mut member = queue.join()?;
    queue.produce(0, &["before fetching"])?;
    // Kafka finds the end of the log at some time during this, so records follow until one comes.
    let mut first = member.poll()?;
    while first.is_empty() {
        queue.produce(0, &["after fetching"])?;
        first = member.poll()?;
    }
    it.note("the first record of a group that starts at latest", &first[0].record.value);
    Ok(())
}

fn add_partitions(it: &mut Interview) -> Result<()> {
    let queue = it.queue("widened", 1, "latest")?;
    let mut member = queue.join()?;
    it.connection.grow_topic("widened", 2)?;
    it.settle()?;
    queue.produce(1, &["early"])?;
    member.topic.partitions = 2;
    until("the new partition", || {
        let assigned = member.heartbeat()?.assignment.into_iter().flat_map(|it| it.topic_partitions);
        Ok(assigned.flat_map(|topic| topic.partitions).find(|&partition| partition == 1))
    })?;
    it.note("the first record of a partition added under latest", &member.take()?[0].record.value);
    Ok(())
}

/// Notes what a new member gets, and leaves the group empty.
fn work_off(it: &mut Interview, when: &str, queue: &Queue) -> Result<()> {
    let mut member = queue.join()?;
    let taken = match queue.drain(&mut member) {
        // Kafka may serve the old state from its cache, until a write of it is fenced.
        Err(error) if error.downcast_ref() == Some(&NotLeaderOrFollower) => queue.drain(&mut member)?,
        taken => taken?,
    };
    let gist = |delivery: &Delivery| (delivery.record.offset, delivery.count);
    it.note(&format!("the records {when}"), Vec::from_iter(taken.iter().map(gist)));
    member.close(&[])?;
    member.leave()
}

fn describe(it: &mut Interview, which: &str, group: &str, partition: Option<(&str, i32)>) -> Result<()> {
    let mut request = progress_request(&[group]);
    request.groups[0].topics = partition.map(|(topic, index)| {
        vec![
            DescribeShareGroupOffsetsRequestTopic::default()
                .with_topic_name(text(topic))
                .with_partitions(vec![index]),
        ]
    });
    it.ask(&format!("describe offsets {which}"), 1, &request, |mut described| {
        let group = described.groups.remove(0);
        let partitions = group.topics.iter().flat_map(|topic| &topic.partitions);
        (
            group.error_code,
            sorted(partitions.map(|it| (it.partition_index, it.error_code, it.start_offset, it.lag))),
        )
    })
}

fn reset(it: &mut Interview, what: &str, group: &str, topic: &str, partition: i32, start: i64) -> Result<()> {
    it.ask(&format!("reset {what}"), 0, &reset_request(group, topic, partition, start), |reset| {
        let partitions = reset.responses.iter().flat_map(|topic| &topic.partitions);
        (reset.error_code, Vec::from_iter(partitions.map(|partition| partition.error_code)))
    })
}

fn delete(it: &mut Interview, which: &str, group: &str, topic: &str) -> Result<()> {
    it.ask(&format!("delete offsets {which}"), 0, &delete_offsets_request(group, topic), |deleted| {
        (deleted.error_code, Vec::from_iter(deleted.responses.iter().map(|topic| topic.error_code)))
    })
}
