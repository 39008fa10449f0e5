//! Share requests whose names or limits are at fault, which scripts never send.

use std::time::Duration;

use anyhow::Result;
use bailee_chaos::queue::Queue;
use bailee_chaos::record::{Delivery, Stored};
use bailee_chaos::wait::until;
use bailee_chaos::wire::{Ack, Member, Topic, text};
use kafka_protocol::messages::{ShareFetchRequest, ShareFetchResponse};

use super::interview::{Interview, missing_topic, sorted};

type Change = fn(ShareFetchRequest) -> ShareFetchRequest;

/// Ways to open a session that are answered for certain at the first try.
const PLAIN_OPENINGS: &[(&str, Change)] = &[
    ("a stranger", |sound| sound),
    ("a null group", |sound| sound.with_group_id(None)),
    ("a null member", |sound| sound.with_member_id(None)),
    ("an empty member", |sound| sound.with_member_id(Some(text("")))),
    ("too long a member", |sound| sound.with_member_id(Some(text(&"m".repeat(37))))),
    ("no partitions", |sound| sound.with_topics(Vec::new())),
    ("an unknown acquire mode", |sound| sound.with_share_acquire_mode(2)),
    ("a renewal that asks for records", |sound| sound.with_is_renew_ack(true)),
    ("a negative MaxRecords", |sound| sound.with_max_records(-1)),
    ("a negative MaxBytes", |sound| sound.with_max_bytes(-1)),
    ("a negative MaxWaitMs", |sound| sound.with_max_wait_ms(-1)),
    ("a BatchSize of 0", |sound| sound.with_batch_size(0)),
];
const WAIT: Duration = Duration::from_millis(300);

pub fn ask(it: &mut Interview) -> Result<()> {
    let queue = it.queue("fetched", 1, "earliest")?;
    let mut holder = queue.join()?;
    queue.fill(2)?;
    let held = holder.hold(2)?;
    for (what, change) in PLAIN_OPENINGS {
        let request = change(queue.stranger()?.fetch_request(&[], Ack::Accept, WAIT));
        it.note(&format!("open a session with {what}"), errors(queue.connect()?.call(2, &request)?));
    }
    for (what, group) in [("an empty group", ""), ("a missing group", "missing")] {
        let mut member = Member::new(it.node, group, &queue.topic)?;
        fetch_until_refused(it, &format!("open a session with {what}"), &mut member, &[])?;
    }
    let renewal = holder.acknowledge_request(&held, Ack::Renew);
    let lock_ms = holder.connection.call(2, &renewal)?.acquisition_lock_timeout_ms;
    holder.session_epoch += 1;
    it.note("the lock duration in the answer to a renewal", lock_ms);

    use_topic(it, "a missing topic", &queue, missing_topic(), 0)?;
    use_topic(it, "a missing partition", &queue, Topic { partitions: 2, ..queue.topic.clone() }, 1)?;
    let unread = it.topic("unsubscribed", 1)?;
    use_topic(it, "a topic that the group does not read", &queue, unread, 0)?;

    it.connection.delete_topic(&queue.topic.name)?;
    it.settle()?;
    acknowledge(it, "a deleted topic", &mut holder, &held)
}

fn use_topic(it: &mut Interview, what: &str, queue: &Queue, topic: Topic, partition: i32) -> Result<()> {
    let mut member = Member::new(it.node, &queue.group, &topic)?;
    fetch_until_refused(it, &format!("open a session on {what}"), &mut member, &[])?;
    let imagined = Delivery { record: Stored { partition, offset: 0, value: String::new() }, count: 1 };
    acknowledge(it, what, &mut member, &[imagined])
}

fn acknowledge(it: &mut Interview, what: &str, member: &mut Member, held: &[Delivery]) -> Result<()> {
    let response = member.connection.call(2, &member.acknowledge_request(held, Ack::Accept))?;
    member.session_epoch += 1;
    let partitions = response.responses.iter().flat_map(|topic| &topic.partitions);
    it.note(
        &format!("acknowledge in {what}"),
        (response.error_code, sorted(partitions.map(|it| it.error_code))),
    );
    fetch_until_refused(it, &format!("acknowledge in {what} while fetching"), member, held)
}

/// Kafka answers with nothing until it has found that it has no state for a partition.
fn fetch_until_refused(
    it: &mut Interview,
    question: &str,
    member: &mut Member,
    held: &[Delivery],
) -> Result<()> {
    let refusal = until(question, || {
        let (error, partitions) =
            errors(member.connection.call(2, &member.fetch_request(held, Ack::Accept, WAIT))?);
        let is_refused = error != 0 || partitions.iter().any(|&(_, error, _)| error != 0);
        member.session_epoch += 1;
        Ok(is_refused.then_some((error, partitions)))
    })?;
    it.note(question, refusal);
    Ok(())
}

/// The request's error, and each partition with its errors of fetching and acknowledging.
fn errors(response: ShareFetchResponse) -> (i16, Vec<(i32, i16, i16)>) {
    let partitions = response.responses.iter().flat_map(|topic| &topic.partitions);
    (
        response.error_code,
        sorted(partitions.map(|it| (it.partition_index, it.error_code, it.acknowledge_error_code))),
    )
}
