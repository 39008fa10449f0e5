//! The share coordinator: for its partitions, the records and every group's progress through them.
//!
//! Records and locks share one log, so they cannot disagree, and a new leader has nothing to load.
//! The machine never sees a record's bytes: it knows each batch by its offsets and its position.

mod acknowledge;
mod acquire;
mod dead;
mod effects;
mod index;
mod producer;
mod window;
mod work;

use std::collections::BTreeSet;

use bailee_proto::{
    Append, Appended, CoordinatorId, Done, Garbage, GroupId, GroupRules, HolderId, HolderRow, IndexedBatch,
    Outcome, PartitionId, PartitionRow, Reason, Refusal, WindowKey, command, garbage,
};

use crate::coordinator::{Context, Machine, Stop};
use crate::rows::{Fault, Rows, Tag};
use crate::table::{Persistent, Table};

pub use dead::dead_letters;
pub use index::{batch_of_row, read_log};
pub use window::Window;

pub struct ShareMachine {
    partitions: Table<PartitionId, PartitionRow>,
    rules: Table<GroupId, GroupRules>,
    windows: Table<WindowKey, Window>,
    holders: Table<HolderId, HolderRow>,
    /// The latest outbox version received from each coordinator.
    inbox: Table<CoordinatorId, u64>,
    /// The windows that hold a lock. Derived, like the next field.
    locking: BTreeSet<WindowKey>,
    /// No lock is due before this lock time.
    earliest_deadline_ms: u64,
}

impl Default for ShareMachine {
    fn default() -> Self {
        Self {
            partitions: Table::new(Tag::Partition),
            rules: Table::new(Tag::Rules),
            windows: Table::new(Tag::Window),
            holders: Table::new(Tag::Holder),
            inbox: Table::new(Tag::Inbox),
            locking: BTreeSet::new(),
            earliest_deadline_ms: u64::MAX,
        }
    }
}

impl ShareMachine {
    /// The offset that the partition's next record will get.
    pub fn end_offset(&self, partition: PartitionId) -> Result<u64, Refusal> {
        let row = self.partitions.get(&partition).ok_or_else(unknown_partition)?;
        Ok(row.end_offset)
    }

    pub fn window(&self, key: WindowKey) -> Option<&Window> {
        self.windows.get(&key)
    }

    /// The lock time at which the leader should next propose `Expire`, if anything is locked.
    /// It may be early, but is never late.
    pub fn next_expiry_ms(&self) -> Option<u64> {
        (!self.locking.is_empty()).then_some(self.earliest_deadline_ms)
    }

    fn append(&mut self, context: &mut Context, append: &Append) -> Result<Appended, Stop> {
        let first_offset = self.end_offset(append.partition)?;
        // It would have no last offset of its own to be indexed by.
        if append.records == 0 {
            return Err(Reason::InvalidBatch.because("a batch has at least one record").into());
        }
        if let Some(earlier) = producer::admit(context, append, first_offset)? {
            context.discard_batch(append.partition);
            return Ok(Appended { first_offset: earlier });
        }
        let Append { partition, records, bytes, max_timestamp, .. } = *append;
        let batch = IndexedBatch { first_offset, records, bytes, max_timestamp, position: context.position };
        index::insert(context.rows, partition, &batch);
        self.partitions.insert(partition, PartitionRow { end_offset: batch.offsets().end });
        Ok(Appended { first_offset })
    }

    fn windows_of(&self, group: GroupId) -> impl Iterator<Item = (&WindowKey, &Window)> {
        let first = WindowKey { group, partition: PartitionId::default() };
        self.windows.range(first..).take_while(move |(key, _)| key.group == group)
    }

    fn tables(&mut self) -> [&mut dyn Persistent; 5] {
        [&mut self.partitions, &mut self.rules, &mut self.windows, &mut self.holders, &mut self.inbox]
    }
}

impl Machine for ShareMachine {
    fn apply(&mut self, context: &mut Context, command: command::Kind) -> Result<Outcome, Stop> {
        Ok(match command {
            command::Kind::Append(append) => {
                self.append(context, &append).inspect_err(|_| context.discard_batch(append.partition))?.into()
            }
            command::Kind::Work(work) => self.work(context, work)?.into(),
            command::Kind::Expire(_) => {
                self.expire(context);
                Done {}.into()
            }
            command::Kind::Deliver(deliver) => {
                self.receive(context, deliver)?;
                Done {}.into()
            }
            _ => Reason::Internal.because("not a share coordinator's command").into(),
        })
    }

    fn load(&mut self, rows: &dyn Rows) -> Result<Vec<Garbage>, Fault> {
        let mut dropped: Vec<_> = self.partitions.iter().map(|(&partition, _)| partition).collect();
        self.tables().into_iter().try_for_each(|table| table.load(rows))?;
        self.locking =
            self.windows.iter().filter(|(_, window)| window.locked() > 0).map(|(key, _)| *key).collect();
        self.find_earliest_deadline();
        dropped.retain(|partition| self.partitions.get(partition).is_none());
        Ok(dropped.into_iter().map(partition_garbage).collect())
    }

    fn save(&mut self, rows: &mut dyn Rows) {
        self.tables().into_iter().for_each(|table| table.save(rows));
    }
}

fn partition_garbage(partition: PartitionId) -> Garbage {
    Garbage { kind: Some(garbage::Kind::Partition(partition)) }
}

fn unknown_partition() -> Refusal {
    Reason::UnknownTopicOrPartition.because("the partition does not exist")
}
