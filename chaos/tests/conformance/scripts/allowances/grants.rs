//! Fetches that acquire other records.

use std::ops::Range;

use super::{Aftermath, Case};
use crate::brokers::Both;
use crate::scripts::answer::{Difference, Grant};
use crate::scripts::ledger::{Partition, Record, State};
use crate::scripts::side::batch_of;
use crate::scripts::step::{Epoch, Share, Step};

/// Offsets with their delivery counts.
type Records = Vec<(i64, i16)>;

fn grants<'a>(case: &Case<'a>) -> Option<(&'a Share, &'a Partition, Both<Records>)> {
    let (Step::Share(share), Difference::Grant(index, grants)) = (case.step, case.difference) else {
        return None;
    };
    Some((share, case.ledger.partition(*index), grants.as_ref().map(Grant::records).difference()?))
}

/// The next delivery of the `wanted` records.
fn redelivery(partition: &Partition, wanted: impl Fn(&Record) -> bool) -> Records {
    let next = |offset| Some((offset, partition.record(offset)?.count + 1));
    partition.offsets(wanted).into_iter().filter_map(next).collect()
}

/// The member's acknowledgements may have been lost with its old session.
pub fn offered_again(case: &Case) -> Option<Aftermath> {
    let (share, partition, Both { kafka, bailee }) = grants(case)?;
    let held = redelivery(partition, |record| record.state == State::Held(share.member));
    (share.epoch == Epoch::Open && kafka.is_empty() && bailee == held).then_some(Aftermath::Parted)
}

/// Locks belong to the member. Kafka leaves those outside the closing session to expire.
pub fn of_a_forgotten_partition(case: &Case) -> Option<Aftermath> {
    let (_, partition, Both { kafka, bailee }) = grants(case)?;
    let has_closed = |member: usize| case.ledger.sessions[member].is_none();
    let stranded = redelivery(partition, |record| matches!(record.state, State::Held(it) if has_closed(it)));
    (kafka.is_empty() && bailee == stranded).then_some(Aftermath::Parted)
}

/// Kafka caps the span of offsets instead, finished ones included, and overshoots to a batch's end.
pub fn at_the_lock_cap(case: &Case) -> Option<Aftermath> {
    let (_, partition, Both { kafka, bailee }) = grants(case)?;
    let cap = case.ledger.plan.lock_cap as usize;
    let held = partition.offsets(|record| matches!(record.state, State::Held(_)));
    let locks = held.iter().filter(|&&offset| offset >= partition.log_start).count() + bailee.len();
    let first = partition.unfinished_from(partition.noticed_start).first().copied()?;
    // Kafka tracks all of a batch once it has delivered any of it.
    let end =
        partition.batches.iter().find(|batch| batch.contains(&(partition.end() - 1))).map_or(0, |it| it.end);
    let stops_at_the_cap = kafka.starts_with(&bailee) && locks == cap;
    let passes_a_full_span =
        bailee.starts_with(&kafka) && locks <= cap && (first..end).count() + kafka.len() >= cap;
    (stops_at_the_cap || passes_a_full_span).then_some(Aftermath::Parted)
}

/// Kafka reads one stretch of the log, and so spends bytes on batches with nothing for the member.
pub fn past_idle_batches(case: &Case) -> Option<Aftermath> {
    let (share, partition, Both { kafka, bailee }) = grants(case)?;
    let (first, extra) = (kafka.first()?.0, bailee.strip_prefix(&kafka[..])?.first()?.0);
    let bytes_of = |wanted: &dyn Fn(&Range<i64>) -> bool| -> usize {
        partition.batches.iter().filter(|it| wanted(it)).map(|it| batch_of(it.end - it.start).len()).sum()
    };
    let sent = bytes_of(&|batch| bailee.iter().any(|(offset, _)| batch.contains(offset)));
    let stretch = bytes_of(&|batch| batch.end > first && batch.start <= extra);
    (sent..stretch).contains(&(share.fetch.as_ref()?.max_bytes as usize)).then_some(Aftermath::Parted)
}

/// Both rotate a session's partitions, so that none starves, but not in step.
pub fn in_another_partition(case: &Case) -> Option<Aftermath> {
    let (share, _, Both { kafka, bailee }) = grants(case)?;
    let budget = share.fetch.as_ref()?.max_records as usize;
    let totals =
        case.answers.as_ref().map(|it| it.partitions.values().map(|it| it.grant.records().len()).sum());
    let is_elsewhere = kafka.is_empty() != bailee.is_empty();
    (is_elsewhere && totals == Both { kafka: budget, bailee: budget }).then_some(Aftermath::Parted)
}

/// Kafka learns of a deletion from the fetch that runs into it, and answers that fetch with nothing.
pub fn right_after_a_deletion(case: &Case) -> Option<Aftermath> {
    let (_, partition, Both { kafka, .. }) = grants(case)?;
    (kafka.is_empty() && partition.has_unnoticed_deletion()).then_some(Aftermath::KafkaFetchesAgain)
}

/// While older records are in flight, Kafka delivers all of a batch that a deletion has cut.
pub fn of_a_cut_batch(case: &Case) -> Option<Aftermath> {
    let (_, partition, Both { kafka, bailee }) = grants(case)?;
    let (deleted, kept) = kafka.split_at(kafka.partition_point(|(offset, _)| *offset < partition.log_start));
    let starts_at_the_cut = bailee.first() == Some(&(partition.log_start, 1));
    (!deleted.is_empty() && starts_at_the_cut && bailee.starts_with(kept)).then_some(Aftermath::Parted)
}
