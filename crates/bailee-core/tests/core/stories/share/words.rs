//! The names and the output of the share coordinator's stories.
//!
//! Topics and groups are letters, and each topic has one partition. Member `b2` is in group `b`.

use bailee_proto::{
    DeadRange, Garbage, Grant, GroupId, HolderId, LockedRange, LogSlice, PartitionId, ReadyRange, TopicId,
    WindowRow, garbage,
};

use crate::stories::text::{lines, list, refused, span};

pub fn partition(topic: char) -> PartitionId {
    TopicId::from(u128::from(topic)).partition(0)
}

pub fn group(name: char) -> GroupId {
    GroupId { id: name.into() }
}

pub fn holder(member: &str) -> HolderId {
    HolderId { id: u64::from_str_radix(member, 16).expect("a member is named like a1") }
}

/// Nothing for topic `t`, the only one in most stories.
pub fn on(at: PartitionId) -> String {
    if at == partition('t') { String::new() } else { format!(" on {}", char::from(at.topic.low as u8)) }
}

pub fn grant(grant: &Grant) -> String {
    let ranges = grant.ranges.iter().map(|it| format!("{} count={}", span(it.offsets()), it.delivery_count));
    let batches = list(grant.batches.iter().map(|batch| span(batch.offsets())));
    format!("acquired{} {} (batches {batches})", on(grant.partition), ranges.collect::<Vec<_>>().join(", "))
}

pub fn slice(slice: &LogSlice) -> String {
    let batches = list(slice.batches.iter().map(|batch| span(batch.offsets())));
    slice.refusal.as_ref().map_or(format!("batches {batches}, end={}", slice.end_offset), refused)
}

pub fn garbage(garbage: Garbage) -> String {
    match garbage.kind.unwrap() {
        garbage::Kind::Batch(_) => "discarded the batch".into(),
        garbage::Kind::Span(span) => format!("discarded batches{}", on(span.partition)),
    }
}

/// An offset below the end that has no line is accepted.
pub fn window(start: u64, row: &WindowRow, dead: &[DeadRange]) -> String {
    let ready =
        |it: &ReadyRange| (it.offsets, format!("available count={}", it.ready.history.delivery_count));
    let locked = |&LockedRange { offsets, lock }: &LockedRange| {
        let (count, seconds) = (lock.history.delivery_count, lock.deadline_ms / 1000);
        (offsets, format!("held by {:x} count={count} until={seconds}s", lock.holder.id))
    };
    let died = |it: &DeadRange| (it.offsets, format!("dead {:?} count={}", it.cause(), it.delivery_count));
    let mut states: Vec<_> = row.ready.iter().map(ready).chain(row.locked.iter().map(locked)).collect();
    states.extend(dead.iter().map(died));
    states.extend(row.owed.iter().map(|&offsets| (offsets, "owed to the holder".into())));
    states.sort_by_key(|(offsets, _)| offsets.first);
    let states = states.iter().map(|(offsets, state)| format!("  {} {state}", span(offsets.offsets())));
    lines([format!("start={start} end={}", row.end)].into_iter().chain(states))
}
