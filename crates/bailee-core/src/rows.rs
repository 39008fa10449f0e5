//! The ordered rows that hold a coordinator's state, and the layout of their keys.

use std::ops::{ControlFlow, Range};

use bailee_proto::{Garbage, PartitionId, TopicId};
use bytes::Bytes;
use prost::Message;

/// This replica cannot go on. Unlike a refusal, it says nothing about the command.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("storage failed: {0}")]
    Storage(#[from] std::io::Error),
    #[error("stored data is damaged: {0}")]
    Damaged(String),
    #[error("the log holds {0}, which this version of Bailee cannot apply")]
    Unknown(String),
}

impl From<prost::DecodeError> for Fault {
    fn from(error: prost::DecodeError) -> Self {
        Self::Damaged(error.to_string())
    }
}

/// Takes a key and its value.
pub type Visitor<'a> = dyn FnMut(&[u8], &[u8]) -> ControlFlow<()> + 'a;

/// One coordinator's rows. A write is visible to the next read, and durable at the next checkpoint.
pub trait Rows {
    fn get(&self, key: &[u8]) -> std::io::Result<Option<Bytes>>;

    /// Visits the keys and values in `keys`, in ascending order, until `visit` breaks.
    fn scan(&self, keys: Range<&[u8]>, visit: &mut Visitor) -> std::io::Result<()>;

    fn put(&mut self, key: Vec<u8>, value: Bytes);

    fn delete(&mut self, key: Vec<u8>);

    fn delete_range(&mut self, keys: Range<Vec<u8>>);

    /// Says that no row refers to these batches, so they can go once the log no longer does either.
    fn discard(&mut self, garbage: Garbage);
}

/// The first byte of a key. The numbers are part of the storage format.
#[derive(Clone, Copy)]
pub(crate) enum Tag {
    Stamp = 1,
    Sender = 2,

    Partition = 16,
    Index = 17,
    Producer = 18,
    Window = 19,
    Dead = 20,
    Holder = 21,
    Rules = 22,
    Inbox = 23,
    CopyQueue = 24,
    Copy = 25,
    CopyMark = 26,
    Shelf = 27,

    Catalogue = 32,
    Node = 33,
    Homes = 34,
    Topic = 35,
    Group = 36,
    GroupSettings = 37,
    Member = 38,
    Session = 39,
    Outbox = 40,
    OutboxVersion = 41,
    ClusterSettings = 42,
}

/// A key under construction. Numbers are big-endian, so keys sort as their parts do.
#[derive(Clone)]
pub(crate) struct Key(pub Vec<u8>);

impl Key {
    pub fn new(tag: Tag) -> Self {
        let mut key = Vec::with_capacity(48);
        key.push(tag as u8);
        Self(key)
    }

    pub fn topic(mut self, topic: TopicId) -> Self {
        self.0.extend(topic.to_be_bytes());
        self
    }

    pub fn partition(self, partition: PartitionId) -> Self {
        let mut key = self.topic(partition.topic);
        key.0.extend(partition.index.to_be_bytes());
        key
    }

    pub fn number(mut self, number: u64) -> Self {
        self.0.extend(number.to_be_bytes());
        self
    }

    /// The partition of a key that [`Key::partition`] began.
    pub fn parse_partition(key: &[u8]) -> Option<PartitionId> {
        let (topic, rest) = key.get(1..)?.split_first_chunk()?;
        let index = u32::from_be_bytes(*rest.first_chunk()?);
        Some(TopicId::from(u128::from_be_bytes(*topic)).partition(index))
    }

    /// Every key that starts with this one.
    pub fn descendants(self) -> Range<Vec<u8>> {
        let mut end = self.0.clone();
        // The tag is below 0xff, so a byte is left to raise.
        while end.pop_if(|byte| *byte == u8::MAX).is_some() {}
        if let Some(last) = end.last_mut() {
            *last += 1;
        }
        self.0..end
    }

    /// The keys under this one whose next part is `number` or more.
    pub fn descendants_from(self, number: u64) -> Range<Vec<u8>> {
        self.clone().number(number).0..self.descendants().end
    }

    /// The keys under this one whose next part is in `numbers`.
    pub fn descendants_in(self, numbers: Range<u64>) -> Range<Vec<u8>> {
        self.clone().number(numbers.start).0..self.number(numbers.end).0
    }

    pub fn load<M: Message + Default>(&self, rows: &dyn Rows) -> Result<Option<M>, Fault> {
        Ok(rows.get(&self.0)?.map(M::decode).transpose()?)
    }

    pub fn store(self, rows: &mut dyn Rows, value: &impl Message) {
        rows.put(self.0, value.encode_to_vec().into());
    }
}

/// Visits the decoded values in `keys` for as long as `visit` returns true.
pub(crate) fn scan_while<M: Message + Default>(
    rows: &dyn Rows,
    keys: Range<Vec<u8>>,
    mut visit: impl FnMut(&[u8], M) -> Result<bool, Fault>,
) -> Result<(), Fault> {
    let mut more = Ok(true);
    rows.scan(&keys.start..&keys.end, &mut |key, value| {
        more = M::decode(value).map_err(Fault::from).and_then(|value| visit(key, value));
        if matches!(more, Ok(true)) { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    more.map(drop)
}
