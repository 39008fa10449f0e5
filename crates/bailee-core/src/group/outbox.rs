//! Effects on other coordinators, kept until they have arrived.

use std::collections::BTreeSet;

use bailee_proto::{CoordinatorId, Effect, Letter, OutboxKey, Posted};

use crate::rows::Tag;
use crate::table::{Cell, Table};

/// Each receiver gets its letters in the order of their versions.
pub struct Outbox {
    pub(super) letters: Table<OutboxKey, Effect>,
    /// Of the latest letter.
    pub(super) version: Cell<u64>,
}

impl Default for Outbox {
    fn default() -> Self {
        Self { letters: Table::new(Tag::Outbox), version: Cell::new(Tag::OutboxVersion) }
    }
}

impl Outbox {
    /// The letters that `to` may not have yet, oldest first.
    pub fn letters(&self, to: CoordinatorId) -> impl Iterator<Item = Letter> {
        self.keyed_letters(to).map(|(key, effect)| Letter { version: key.version, effect: effect.clone() })
    }

    /// False also on a replica that has not yet applied the change itself.
    pub fn has_delivered(&self, posted: &Posted) -> bool {
        self.has_reached(&posted.coordinators, posted.version)
    }

    /// Whether these coordinators have every letter up to `version`.
    pub fn has_reached(&self, coordinators: &[CoordinatorId], version: u64) -> bool {
        let arrived = |&to| self.keyed_letters(to).next().is_none_or(|(key, _)| key.version > version);
        *self.version.get() >= version && coordinators.iter().all(arrived)
    }

    pub(super) fn post(&mut self, to: CoordinatorId, effect: impl Into<Effect>) {
        let version = self.version.get_mut();
        *version += 1;
        self.letters.insert(OutboxKey { to, version: *version }, effect.into());
    }

    pub(super) fn post_to_each(
        &mut self,
        receivers: BTreeSet<CoordinatorId>,
        effect: impl Into<Effect>,
    ) -> Posted {
        let effect = effect.into();
        for &to in &receivers {
            self.post(to, effect.clone());
        }
        self.posted(receivers)
    }

    /// Everything posted to these receivers so far.
    pub(super) fn posted(&self, receivers: BTreeSet<CoordinatorId>) -> Posted {
        Posted { version: *self.version.get(), coordinators: receivers.into_iter().collect() }
    }

    pub(super) fn clear(&mut self, through: OutboxKey) {
        let arrived: Vec<_> =
            self.letters.range(OutboxKey { version: 0, ..through }..=through).map(|(key, _)| *key).collect();
        for key in arrived {
            self.letters.remove(&key);
        }
    }

    fn keyed_letters(&self, to: CoordinatorId) -> impl Iterator<Item = (&OutboxKey, &Effect)> {
        self.letters.range(OutboxKey { to, version: 0 }..=OutboxKey { to, version: u64::MAX })
    }
}
