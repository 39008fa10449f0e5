//! Rows in memory.

use std::collections::BTreeMap;
use std::ops::{Bound, Range};

use bailee_core::{Rows, Visitor};
use bailee_proto::Garbage;
use bytes::Bytes;

#[derive(Clone, Default)]
pub struct MemoryRows {
    pub rows: BTreeMap<Vec<u8>, Bytes>,
    pub garbage: Vec<Garbage>,
}

impl Rows for MemoryRows {
    fn get(&self, key: &[u8]) -> std::io::Result<Option<Bytes>> {
        Ok(self.rows.get(key).cloned())
    }

    fn scan(&self, keys: Range<&[u8]>, visit: &mut Visitor) -> std::io::Result<()> {
        let mut rows = self.rows.range::<[u8], _>((Bound::Included(keys.start), Bound::Excluded(keys.end)));
        let _ = rows.try_for_each(|(key, value)| visit(key, value));
        Ok(())
    }

    fn put(&mut self, key: Vec<u8>, value: Bytes) {
        self.rows.insert(key, value);
    }

    fn delete(&mut self, key: Vec<u8>) {
        self.rows.remove(&key);
    }

    fn delete_range(&mut self, keys: Range<Vec<u8>>) {
        self.rows.retain(|key, _| !keys.contains(key));
    }

    fn discard(&mut self, garbage: Garbage) {
        self.garbage.push(garbage);
    }
}
