//! Judges a history. It knows nothing of the run but its events, and none of the product's code.
//!
//! Every rule gives the cluster the benefit of the doubt: a call may have taken effect at any moment
//! between its invocation and its return, and one with an unknown outcome at any later moment, or never.

mod deliveries;
mod endings;
mod index;
mod nodes;
mod quiet;
mod storage;
#[cfg(test)]
mod tests;

use anyhow::Result;

use crate::history::{Event, Micros};

pub use index::{Index, Time};
pub use nodes::SAYS_DAMAGED;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Promise {
    Durable,
    Exclusive,
    Counted,
    Final,
    NothingVanishes,
    QuietFailover,
    StoredOnce,
    ReplicasAgree,
    Drains,
    StaysUp,
}

/// When it showed, and what.
type Breach = (Micros, String);
type Rule = fn(&Index) -> Vec<Breach>;

pub const RULES: [(Promise, Rule); 10] = [
    (Promise::Durable, storage::durable),
    (Promise::Exclusive, deliveries::exclusive),
    (Promise::Counted, deliveries::counted),
    (Promise::Final, deliveries::accepted_is_final),
    (Promise::NothingVanishes, endings::nothing_vanishes),
    (Promise::QuietFailover, quiet::quiet_failover),
    (Promise::StoredOnce, storage::stored_once),
    (Promise::ReplicasAgree, storage::replicas_agree),
    (Promise::Drains, endings::drains),
    (Promise::StaysUp, nodes::stay_up),
];

#[derive(Debug)]
pub struct Violation {
    pub promise: Promise,
    pub at: Micros,
    pub detail: String,
}

/// Each promise's violations, earliest first. An error means that the history makes no sense.
pub fn check(events: &[Event]) -> Result<Vec<Violation>> {
    let (index, mut violations) = (Index::new(events)?, Vec::new());
    for (promise, rule) in RULES {
        let mut breaches = rule(&index);
        breaches.sort();
        breaches.dedup();
        violations.extend(breaches.into_iter().map(|(at, detail)| Violation { promise, at, detail }));
    }
    Ok(violations)
}
