//! The intended differences between Bailee's and Kafka's answers to share requests.
//!
//! Each is explained in `docs/compatibility.md`. Keep them narrow: what one matches, no test sees.

mod acks;
mod grants;
mod progress;

use super::answer::{Answer, Difference};
use super::ledger::Ledger;
use super::step::Step;
use crate::brokers::Both;

/// The one allowance that no story is sure to need, since the two orders may happen to agree.
pub const PARTITION_ORDER: &str = "partitions take turns in another order";

pub const ALLOWANCES: &[(&str, Allowance)] = &[
    ("a repeated acknowledgement succeeds", acks::repeated),
    ("accepting a dead record fails", acks::of_a_dead_record),
    ("deleted records hold nothing back", acks::behind_deleted_records),
    ("deleted records are not in flight", acks::beyond_deleted_records),
    ("ranges that share an offset are refused", acks::sharing_an_offset),
    ("offset -1 is refused", acks::from_minus_one),
    ("a fault is named where Kafka fails", acks::straddling_an_idle_start),
    ("a restarted session is offered its records again", grants::offered_again),
    ("closing releases forgotten partitions too", grants::of_a_forgotten_partition),
    ("the lock cap counts locks, exactly", grants::at_the_lock_cap),
    ("MaxBytes counts only batches with acquired records", grants::past_idle_batches),
    (PARTITION_ORDER, grants::in_another_partition),
    ("a deletion costs no empty fetch", grants::right_after_a_deletion),
    ("deleted records are never delivered", grants::of_a_cut_batch),
    ("the described start offset is current", progress::current_start),
    ("deleted records are no lag", progress::lag_without_deleted_records),
];

/// Says what follows from the difference, if it is the one allowed.
type Allowance = fn(&Case) -> Option<Aftermath>;

/// A difference, with the ledger as it was before the step.
pub struct Case<'a> {
    pub ledger: &'a Ledger,
    pub step: &'a Step,
    pub answers: &'a Both<Answer>,
    pub difference: &'a Difference,
}

/// What a difference means for the rest of its script, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Aftermath {
    InStep,
    /// Kafka's second answer is then compared with Bailee's first.
    KafkaFetchesAgain,
    /// The brokers' states differ from here on, so the script ends.
    Parted,
}

pub fn allowance_for(case: &Case) -> Option<(&'static str, Aftermath)> {
    ALLOWANCES.iter().find_map(|(name, allowance)| Some((*name, allowance(case)?)))
}
