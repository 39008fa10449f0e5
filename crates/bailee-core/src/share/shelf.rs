//! An ordered map of one window, of any size in bounded memory.
//!
//! Entries begin in memory, where short-lived ones cost no write. When there are too many, the
//! highest become rows, and return a page at a time.

use std::collections::BTreeMap;
use std::ops::Range;

use bailee_proto::{GroupRules, ShelfRow, WindowKey};
use bytes::Bytes;
use prost::Message;

use super::admit::MAX_ADMIT_RECORDS;
use super::window::Scope;
use crate::rows::{Fault, Key, Tag, scan_while};

const PAGE: usize = 64;

pub(super) trait ShelfKey: Copy + Ord + Default + Into<u128> + TryFrom<u128> {}
impl ShelfKey for u64 {}
impl ShelfKey for u128 {}

/// `KIND` tells a window's shelves apart in the rows, and is part of the storage format.
///
/// # Invariants
/// - A key is in memory or in a row, never in both.
/// - The lowest key is in memory.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Shelf<K, V, const KIND: u8> {
    memory: BTreeMap<K, V>,
    /// How many entries are rows. Their keys are from `floor` to `ceiling`.
    spilled: u64,
    floor: K,
    ceiling: K,
}

/// How many entries a shelf keeps in memory. With order by key, every record passes through one.
pub(super) fn capacity(rules: &GroupRules) -> usize {
    if rules.ordered { 2 * rules.max_locks as usize + MAX_ADMIT_RECORDS as usize } else { 4 * PAGE }
}

/// Of the rows of all the window's shelves.
pub(super) fn prefix(window: WindowKey) -> Key {
    Key::new(Tag::Shelf).partition(window.partition).number(window.group.id)
}

impl<K: ShelfKey, V: Message + Default + Copy, const KIND: u8> Shelf<K, V, KIND> {
    pub fn len(&self) -> u64 {
        self.memory.len() as u64 + self.spilled
    }

    pub fn first(&self) -> Option<(K, V)> {
        self.in_memory().next()
    }

    /// Ascending. It begins with the first entry, but may skip others.
    pub fn in_memory(&self) -> impl Iterator<Item = (K, V)> {
        self.memory.iter().map(|(&key, &value)| (key, value))
    }

    /// The first `limit` entries in `keys`.
    pub fn list(&self, scope: &Scope, keys: Range<K>, limit: usize) -> Result<Vec<(K, V)>, Fault> {
        let mut found: Vec<_> = self.memory.range(keys.clone()).take(limit).map(|(&k, &v)| (k, v)).collect();
        let end = found.get(limit - 1).map_or(keys.end, |&(last, _)| last);
        let start = keys.start.max(self.floor);
        if self.spilled > 0 && start < end && start <= self.ceiling {
            found.extend(Self::read(scope, Self::row(scope, start).0..Self::row(scope, end).0, limit)?);
            found.sort_by_key(|&(key, _)| key);
            found.truncate(limit);
        }
        Ok(found)
    }

    /// The key must be new.
    pub fn insert(&mut self, scope: &mut Scope, key: K, value: V) {
        self.memory.insert(key, value);
        self.spill_if_full(scope);
    }

    /// The key must be there.
    pub fn take(&mut self, scope: &mut Scope, key: K) -> Result<V, Fault> {
        self.remove(scope, key)?.ok_or_else(|| Fault::Damaged("a waiting record is missing".into()))
    }

    pub fn remove(&mut self, scope: &mut Scope, key: K) -> Result<Option<V>, Fault> {
        let value = match self.memory.remove(&key) {
            None => self.take_row(scope, key)?,
            found => found,
        };
        self.fetch_lowest(scope)?;
        Ok(value)
    }

    /// The key must be there. Returns its new value.
    pub fn update(&mut self, scope: &mut Scope, key: K, change: impl FnOnce(V) -> V) -> Result<V, Fault> {
        if let Some(value) = self.memory.get_mut(&key) {
            *value = change(*value);
            return Ok(*value);
        }
        let value = change(self.take(scope, key)?);
        self.insert(scope, key, value);
        Ok(value)
    }

    pub fn clear(&mut self, scope: &mut Scope) {
        if std::mem::take(self).spilled > 0 {
            scope.context.rows.delete_range(Self::rows(scope).descendants());
        }
    }

    fn take_row(&mut self, scope: &mut Scope, key: K) -> Result<Option<V>, Fault> {
        if self.spilled == 0 || key < self.floor || key > self.ceiling {
            return Ok(None);
        }
        let row = Self::row(scope, key);
        let value = row.load(scope.context.rows)?;
        if value.is_some() {
            scope.context.rows.delete(row.0);
            self.spilled -= 1;
        }
        Ok(value)
    }

    fn spill_if_full(&mut self, scope: &mut Scope) {
        let capacity = capacity(&scope.rules);
        if self.memory.len() <= capacity {
            return;
        }
        let Some(&lowest) = self.memory.keys().nth(capacity / 2) else { return };
        if self.spilled == 0 {
            (self.floor, self.ceiling) = (lowest, lowest);
        }
        self.floor = self.floor.min(lowest);
        for (key, value) in self.memory.split_off(&lowest) {
            Self::row(scope, key).store(scope.context.rows, &value);
            self.ceiling = self.ceiling.max(key);
            self.spilled += 1;
        }
    }

    fn fetch_lowest(&mut self, scope: &mut Scope) -> Result<(), Fault> {
        if self.spilled == 0 || self.first().is_some_and(|(first, _)| first <= self.floor) {
            return Ok(());
        }
        let keys = Self::row(scope, self.floor).0..Self::rows(scope).descendants().end;
        for (key, value) in Self::read(scope, keys, PAGE.min(self.spilled as usize))? {
            scope.context.rows.delete(Self::row(scope, key).0);
            self.memory.insert(key, value);
            (self.floor, self.spilled) = (key, self.spilled - 1);
        }
        Ok(())
    }

    fn read(scope: &Scope, keys: Range<Vec<u8>>, limit: usize) -> Result<Vec<(K, V)>, Fault> {
        let mut found = Vec::new();
        scan_while(scope.context.rows, keys, |key, value| {
            found.push((decode_key(key)?, value));
            Ok(found.len() < limit)
        })?;
        Ok(found)
    }

    fn rows(scope: &Scope) -> Key {
        let mut key = prefix(scope.key);
        key.0.push(KIND);
        key
    }

    fn row(scope: &Scope, key: K) -> Key {
        let mut row = Self::rows(scope);
        row.0.extend(key.into().to_be_bytes());
        row
    }

    pub fn to_row(&self) -> ShelfRow {
        let encode = |key: K| Bytes::copy_from_slice(&key.into().to_be_bytes());
        let (mut values, mut former) = (Vec::new(), 0);
        let step = |(key, value): (K, V)| {
            value.encode_length_delimited(&mut values).expect("a vector grows");
            let step = key.into() - std::mem::replace(&mut former, key.into());
            ((step >> 64) as u64, step as u64)
        };
        let (high_steps, low_steps) = self.in_memory().map(step).unzip();
        ShelfRow {
            high_steps,
            low_steps,
            values: values.into(),
            spilled: self.spilled,
            floor: encode(self.floor),
            ceiling: encode(self.ceiling),
        }
    }

    pub fn from_row(row: ShelfRow) -> Result<Self, Fault> {
        let (mut values, mut key) = (row.values, 0_u128);
        let entry = |(high, low): (u64, u64)| {
            key = key.saturating_add(u128::from(high) << 64 | u128::from(low));
            Ok((decode_key(&key.to_be_bytes())?, V::decode_length_delimited(&mut values)?))
        };
        Ok(Self {
            memory: row.high_steps.into_iter().zip(row.low_steps).map(entry).collect::<Result<_, Fault>>()?,
            spilled: row.spilled,
            floor: decode_key(&row.floor)?,
            ceiling: decode_key(&row.ceiling)?,
        })
    }
}

/// From the end of `bytes`.
fn decode_key<K: ShelfKey>(bytes: &[u8]) -> Result<K, Fault> {
    let key = bytes.last_chunk().and_then(|&bytes| K::try_from(u128::from_be_bytes(bytes)).ok());
    key.ok_or_else(|| Fault::Damaged("a waiting record has a bad key".into()))
}
