//! State that lives in memory and reaches the rows only at a checkpoint, and only if it changed.

use std::borrow::Borrow;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeBounds;

use prost::Message;

use crate::rows::{Fault, Key, Rows, Tag, scan_while};

/// A value with a stored form.
pub(crate) trait Stored: Sized {
    type Row: Message + Default;

    fn store(&self, key: Key, rows: &mut dyn Rows);

    fn from_row(row: Self::Row) -> Result<Self, Fault>;
}

impl<M: Message + Default> Stored for M {
    type Row = M;

    fn store(&self, key: Key, rows: &mut dyn Rows) {
        key.store(rows, self);
    }

    fn from_row(row: M) -> Result<Self, Fault> {
        Ok(row)
    }
}

/// What a checkpoint and a restart need of each part of a machine's state.
pub(crate) trait Persistent {
    /// Replaces the state with what the rows hold.
    fn load(&mut self, rows: &dyn Rows) -> Result<(), Fault>;

    fn save(&mut self, rows: &mut dyn Rows);
}

/// A single value.
pub(crate) struct Cell<V> {
    tag: Tag,
    value: V,
    changed: bool,
}

impl<V: Default> Cell<V> {
    pub fn new(tag: Tag) -> Self {
        Self { tag, value: V::default(), changed: false }
    }

    pub fn get(&self) -> &V {
        &self.value
    }

    pub fn get_mut(&mut self) -> &mut V {
        self.changed = true;
        &mut self.value
    }
}

impl<V: Message + Default> Persistent for Cell<V> {
    fn load(&mut self, rows: &dyn Rows) -> Result<(), Fault> {
        self.value = Key::new(self.tag).load(rows)?.unwrap_or_default();
        self.changed = false;
        Ok(())
    }

    fn save(&mut self, rows: &mut dyn Rows) {
        if std::mem::take(&mut self.changed) {
            Key::new(self.tag).store(rows, &self.value);
        }
    }
}

/// An ordered map, with a row for each entry.
pub(crate) struct Table<K, V> {
    tag: Tag,
    entries: BTreeMap<K, V>,
    /// Keys written or removed since the last checkpoint.
    changed: BTreeSet<K>,
}

impl<K: Ord + Clone, V> Table<K, V> {
    pub fn new(tag: Tag) -> Self {
        Self { tag, entries: BTreeMap::new(), changed: BTreeSet::new() }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn get<Q: Ord + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        self.entries.get(key)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.entries.iter()
    }

    pub fn range(&self, keys: impl RangeBounds<K>) -> impl Iterator<Item = (&K, &V)> {
        self.entries.range(keys)
    }

    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        let value = self.entries.get_mut(key)?;
        self.changed.insert(key.clone());
        Some(value)
    }

    pub fn get_or_default(&mut self, key: K) -> &mut V
    where
        V: Default,
    {
        self.changed.insert(key.clone());
        self.entries.entry(key).or_default()
    }

    pub fn insert(&mut self, key: K, value: V) {
        self.changed.insert(key.clone());
        self.entries.insert(key, value);
    }

    pub fn remove(&mut self, key: &K) -> Option<V> {
        let (key, value) = self.entries.remove_entry(key)?;
        self.changed.insert(key);
        Some(value)
    }

    pub fn remove_where(&mut self, mut doomed: impl FnMut(&K, &V) -> bool) {
        self.changed.extend(self.entries.extract_if(.., |key, value| doomed(key, value)).map(|(key, _)| key));
    }
}

impl<K: Ord + Message + Default, V: Stored> Persistent for Table<K, V> {
    fn load(&mut self, rows: &dyn Rows) -> Result<(), Fault> {
        self.entries.clear();
        self.changed.clear();
        scan_while(rows, Key::new(self.tag).descendants(), |key, row| {
            self.entries.insert(K::decode(&key[1..])?, V::from_row(row)?);
            Ok(true)
        })
    }

    fn save(&mut self, rows: &mut dyn Rows) {
        for key in std::mem::take(&mut self.changed) {
            let mut row_key = Key::new(self.tag);
            row_key.0.extend(key.encode_to_vec());
            match self.entries.get(&key) {
                Some(value) => value.store(row_key, rows),
                None => rows.delete(row_key.0),
            }
        }
    }
}
