//! Which of the group's settings may have been in force when.

use crate::history::{Micros, Rules};

pub struct Change {
    pub rules: Rules,
    pub began: Micros,
    pub confirmed: Option<Micros>,
    /// A read has shown that no other change took effect between this one and then.
    pub intact_until: Micros,
}

/// Each change begins after the one before has returned.
#[derive(Default)]
pub struct Changes(pub Vec<Change>);

impl Changes {
    /// The rules that may have been in force at some time from `from` to `to`. It is never empty.
    pub fn possible(&self, from: Micros, to: Micros) -> impl Iterator<Item = Rules> {
        let begun = &self.0[..self.0.partition_point(|change| change.began <= to)];
        let latest = begun.iter().rposition(|change| change.confirmed.is_some_and(|at| at < from));
        let (earlier, later) = begun.split_at(latest.unwrap_or(0));
        let earlier =
            if later.first().is_some_and(|latest| to < latest.intact_until) { &[] } else { earlier };
        let stragglers = earlier.iter().filter(|change| change.confirmed.is_none());
        stragglers.chain(later).map(|change| change.rules).chain(latest.is_none().then(Rules::default))
    }

    pub fn least(&self, from: Micros, to: Micros, measure: impl Fn(Rules) -> u64) -> u64 {
        self.possible(from, to).map(measure).min().unwrap_or(0)
    }
}
