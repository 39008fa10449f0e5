//! Start offsets and lags that are described differently. Bailee's must then be the ledger's.

use super::{Aftermath, Case};
use crate::scripts::answer::Difference;
use crate::scripts::step::Step;

/// Kafka describes the start offset that it stored with its last write, from before that write.
pub fn current_start(case: &Case) -> Option<Aftermath> {
    let (Step::DescribeOffsets, &Difference::Offset(index, starts)) = (case.step, case.difference) else {
        return None;
    };
    let start = case.ledger.partition(index).start();
    (starts.kafka < start && starts.bailee == start).then_some(Aftermath::InStep)
}

/// Kafka counts them until it has noticed the deletion and stored a new start offset.
pub fn lag_without_deleted_records(case: &Case) -> Option<Aftermath> {
    let &Difference::Lag(index, lags) = case.difference else { return None };
    let partition = case.ledger.partition(index);
    let lag = partition.unfinished_from(partition.log_start).len() as i64;
    let is_unaware = case.answers.kafka.partitions.get(&index)?.offset < partition.log_start;
    (is_unaware && lags.kafka > lag && lags.bailee == lag).then_some(Aftermath::InStep)
}
