//! Where each key's line ends.
//!
//! Every ordered record looks its key up twice, in no order. So recent keys are in a hash table, and
//! only those that outstay it go to a shelf.

use std::collections::HashMap;

use bailee_proto::TailsRow;

use super::shelf::{self, Shelf};
use super::window::Scope;
use crate::rows::Fault;

/// From a key's hash to the last offset of its last link. A key is in one of the two at most.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Tails {
    recent: HashMap<u64, u64>,
    old: Shelf<u64, u64, 4>,
}

impl Tails {
    /// Returns the tail that the key had.
    pub fn replace(&mut self, scope: &mut Scope, key_hash: u64, last: u64) -> Result<Option<u64>, Fault> {
        let former = match self.recent.insert(key_hash, last) {
            None => self.old.remove(scope, key_hash)?,
            former => former,
        };
        if self.recent.len() > shelf::capacity(&scope.rules) {
            for (key_hash, last) in self.recent_in_order() {
                self.old.insert(scope, key_hash, last);
            }
            self.recent.clear();
        }
        Ok(former)
    }

    /// The key must be there.
    pub fn take(&mut self, scope: &mut Scope, key_hash: u64) -> Result<u64, Fault> {
        self.recent.remove(&key_hash).map_or_else(|| self.old.take(scope, key_hash), Ok)
    }

    pub fn clear(&mut self, scope: &mut Scope) {
        self.recent = HashMap::new();
        self.old.clear(scope);
    }

    /// The table's own order differs between replicas.
    fn recent_in_order(&self) -> Vec<(u64, u64)> {
        let mut recent: Vec<_> = self.recent.iter().map(|(&key_hash, &last)| (key_hash, last)).collect();
        recent.sort_unstable();
        recent
    }

    pub fn to_row(&self) -> TailsRow {
        let (key_hashes, lasts) = self.recent_in_order().into_iter().unzip();
        TailsRow { key_hashes, lasts, old: self.old.to_row() }
    }

    pub fn from_row(TailsRow { key_hashes, lasts, old }: TailsRow) -> Result<Self, Fault> {
        Ok(Self { recent: key_hashes.into_iter().zip(lasts).collect(), old: Shelf::from_row(old)? })
    }
}
