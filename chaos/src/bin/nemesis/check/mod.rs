//! Judges a history. It knows nothing of the run but its events, and none of the product's code.
//!
//! Every rule gives the cluster the benefit of the doubt: a call may have taken effect at any moment
//! between its invocation and its return, and one with an unknown outcome at any later moment, or never.

mod dead;
mod deliveries;
mod endings;
mod index;
mod nodes;
mod order;
mod quiet;
mod settings;
mod storage;
#[cfg(test)]
mod tests;
mod waits;

use anyhow::Result;

use crate::history::{Event, Micros, SECOND};

pub use index::{Index, Time};
pub use nodes::SAYS_DAMAGED;

/// For how long after a fault, a death or an unanswered call the cluster may show its effects.
pub const UPSET: Micros = 5 * SECOND;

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
    BacksOff,
    NeverEarly,
    Ordered,
    Paused,
    RateCapped,
    Redriven,
    Discarded,
    Listed,
}

/// When it showed, and what.
type Breach = (Micros, String);
type Rule = fn(&Index) -> Vec<Breach>;

pub const RULES: [(Promise, Rule); 18] = [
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
    (Promise::BacksOff, waits::backs_off),
    (Promise::NeverEarly, waits::never_early),
    (Promise::Ordered, order::ordered),
    (Promise::Paused, waits::paused),
    (Promise::RateCapped, waits::rate_capped),
    (Promise::Redriven, dead::redriven),
    (Promise::Discarded, dead::discarded),
    (Promise::Listed, dead::listed),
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
