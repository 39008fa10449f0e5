//! The share coordinator: for its partitions, the records and every group's progress through them.
//!
//! Records and locks share one log, so they cannot disagree, and a new leader has nothing to load.
//! The machine never sees a record's bytes: it knows each batch by its offsets and its position.

mod acknowledge;
mod acquire;
mod admit;
mod aside;
mod backoff;
mod copies;
mod dead;
mod effects;
mod index;
mod order;
mod producer;
mod purge;
mod queries;
mod recent;
mod redrive;
mod retention;
mod shelf;
mod sweep;
mod tails;
mod verdict;
mod watch;
mod window;
mod work;

use std::collections::BTreeSet;

use bailee_proto::{
    Append, Appended, CoordinatorId, Done, Garbage, GroupId, GroupRules, HolderId, HolderRow, IndexRow,
    IndexedBatch, Judge, Outcome, PartitionId, PartitionRow, Reason, Refusal, Stamp, TopicId, WindowKey,
    Worked, command,
};

use self::copies::CopyQueues;
use self::recent::Recent;
use self::watch::Watch;
use self::window::Scope;
use crate::coordinator::{Context, Machine, Stop};
use crate::rows::{Fault, Rows, Tag};
use crate::table::{Persistent, Table};

pub use acquire::most_records;
pub use admit::Admission;
pub use dead::dead_letters;
pub use index::{batch_holding, batch_of_row};
pub use retention::Retention;
pub use window::Window;
pub use work::Arrivals;

pub struct ShareMachine {
    partitions: Table<PartitionId, PartitionRow>,
    rules: Table<GroupId, GroupRules>,
    windows: Table<WindowKey, Window>,
    holders: Table<HolderId, HolderRow>,
    copy_queues: CopyQueues,
    /// The latest outbox version received from each coordinator.
    inbox: Table<CoordinatorId, u64>,
    /// The groups that have windows on each topic. Derived, like the fields below.
    readers: BTreeSet<(TopicId, GroupId)>,
    watch: Watch,
    recent: Recent,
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
            copy_queues: Table::new(Tag::CopyQueue),
            inbox: Table::new(Tag::Inbox),
            readers: BTreeSet::new(),
            watch: Watch::default(),
            recent: Recent::default(),
            earliest_deadline_ms: u64::MAX,
        }
    }
}

impl ShareMachine {
    /// The offset that the partition's next record will get.
    pub fn end_offset(&self, partition: PartitionId) -> Result<u64, Refusal> {
        Ok(self.partition(partition)?.end_offset)
    }

    pub fn window(&self, key: WindowKey) -> Option<&Window> {
        self.windows.get(&key)
    }

    /// The lock time at which the leader should next propose `Expire`, if anything is locked.
    /// It may be early, but is never late.
    pub fn next_expiry_ms(&self) -> Option<u64> {
        (!self.watch.locking.is_empty()).then_some(self.earliest_deadline_ms)
    }

    fn partition(&self, partition: PartitionId) -> Result<PartitionRow, Refusal> {
        let row = self.partitions.get(&partition).copied();
        row.ok_or_else(|| Reason::UnknownTopicOrPartition.because("the partition does not exist"))
    }

    fn append(&mut self, context: &mut Context, append: &Append) -> Result<Appended, Stop> {
        let Append { partition, records, bytes, max_timestamp, .. } = *append;
        let mut log = self.partition(partition)?;
        let first_offset = log.end_offset;
        // It would have no last offset of its own to be indexed by.
        if records == 0 {
            return Err(Reason::InvalidBatch.because("a batch has at least one record").into());
        }
        let repeat = match copies::admit(context, append)? {
            None => producer::admit(context, append, first_offset)?
                .map(|first_offset| Appended { first_offset, copied_through: None }),
            copied_through => Some(Appended { first_offset, copied_through }),
        };
        if let Some(repeat) = repeat {
            context.discard_batch(partition);
            return Ok(repeat);
        }
        // A producer may send no timestamp, and its records must still come of age.
        let appended_wall_ms = context.now.wall_ms;
        let max_timestamp = if max_timestamp < 0 { appended_wall_ms as i64 } else { max_timestamp };
        let batch = IndexedBatch { first_offset, records, bytes, max_timestamp, position: context.position };
        let latest_due_ms = extend(&mut log, append, context.clocks);
        log.bytes += u64::from(bytes);
        log.peak_timestamp = log.peak_timestamp.max(max_timestamp);
        let row = IndexRow {
            batch,
            bytes: log.bytes,
            peak_timestamp: log.peak_timestamp,
            appended_wall_ms,
            latest_due_ms,
        };
        index::insert(context.rows, partition, &row);
        self.recent.note(partition, batch);
        self.partitions.insert(partition, log);
        let screens =
            |group: &_| latest_due_ms.is_some() || self.rules.get(group).is_some_and(admit::screens_all);
        for group in self.readers_of(partition.topic).filter(screens).collect::<Vec<_>>() {
            self.watch_window(WindowKey { group, partition });
        }
        Ok(Appended { first_offset, copied_through: None })
    }

    /// Every change to a window's records goes through here, which keeps `watch` true.
    fn with_window<T>(
        &mut self,
        context: &mut Context,
        key: WindowKey,
        change: impl FnOnce(&mut Window, &mut Scope) -> T,
    ) -> Result<T, Refusal> {
        let log = self.partition(key.partition)?;
        let (Some(window), Some(&rules)) = (self.windows.get_mut(&key), self.rules.get(&key.group)) else {
            return Err(Reason::NotSubscribed.because("no member of the group has subscribed to the topic"));
        };
        let (copy_queues, recent) = (&mut self.copy_queues, &mut self.recent);
        let result = change(window, &mut Scope { context, key, rules, log, copy_queues, recent });
        self.watch.note(key, window, &rules, &log);
        Ok(result)
    }

    fn windows_of(&self, group: GroupId) -> impl Iterator<Item = (&WindowKey, &Window)> {
        let first = WindowKey { group, partition: PartitionId::default() };
        self.windows.range(first..).take_while(move |(key, _)| key.group == group)
    }

    fn windows_on(&self, group: GroupId, topic: TopicId) -> impl Iterator<Item = (&WindowKey, &Window)> {
        let key = |index| WindowKey { group, partition: topic.partition(index) };
        self.windows.range(key(0)..=key(u32::MAX))
    }

    /// The groups that may have windows on the topic's partitions.
    pub fn readers_of(&self, topic: TopicId) -> impl Iterator<Item = GroupId> {
        let groups = (topic, GroupId { id: 0 })..=(topic, GroupId { id: u64::MAX });
        self.readers.range(groups).map(|&(_, group)| group)
    }

    fn tables(&mut self) -> [&mut dyn Persistent; 6] {
        let Self { partitions, rules, windows, holders, copy_queues, inbox, .. } = self;
        [partitions, rules, windows, holders, copy_queues, inbox]
    }
}

/// Moves a partition's end over a batch. Returns the batch's latest due time, if that is still ahead.
fn extend(log: &mut PartitionRow, append: &Append, now: Stamp) -> Option<u64> {
    log.end_offset += u64::from(append.records);
    append.latest_due_ms.filter(|&due_ms| due_ms > now.wall_ms).inspect(|_| log.timed_end = log.end_offset)
}

impl Machine for ShareMachine {
    fn apply(&mut self, context: &mut Context, command: command::Kind) -> Result<Outcome, Stop> {
        use command::Kind;
        match command {
            Kind::Append(append) => {
                let appended = self.append(context, &append);
                return Ok(appended.inspect_err(|_| context.discard_batch(append.partition))?.into());
            }
            Kind::Work(work) => return Ok(self.work(context, work)?.into()),
            Kind::Judge(Judge { group, verdicts }) => {
                let refused_verdicts = self.judge(context, group, verdicts)?;
                return Ok(Worked { refused_verdicts, ..Worked::default() }.into());
            }
            Kind::Purge(purge) => return Ok(self.purge(context, &purge)?.into()),
            Kind::Deliver(deliver) => return Ok(self.receive(context, deliver)?.into()),
            Kind::Trim(trim) => return Ok(self.trim(context, &trim)?.into()),
            Kind::SettleDead(settle) => return Ok(self.settle_dead(context, &settle)?.into()),
            Kind::Admit(admit) => {
                self.with_window(context, admit.window, |window, scope| window.admit(scope, &admit))??;
            }
            Kind::Expire(_) => self.expire(context)?,
            Kind::Seek(seek) => self.seek(seek),
            Kind::ClearCopies(clear) => copies::clear(&mut self.copy_queues, context.rows, clear),
            _ => return Err(Reason::Internal.because("not a share coordinator's command").into()),
        }
        Ok(Done {}.into())
    }

    fn load(&mut self, rows: &dyn Rows) -> Result<Vec<Garbage>, Fault> {
        let mut held: BTreeSet<_> = self.partitions.iter().map(|(&partition, _)| partition).collect();
        self.tables().into_iter().try_for_each(|table| table.load(rows))?;
        (self.watch, self.recent) = Default::default();
        let keys: Vec<_> = self.windows.iter().map(|(&key, _)| key).collect();
        keys.into_iter().for_each(|key| self.watch_window(key));
        self.readers = self.windows.iter().map(|(key, _)| (key.partition.topic, key.group)).collect();
        self.find_earliest_deadline();
        // A replica that is only starting has skipped nothing.
        if !held.is_empty() {
            held.extend(self.partitions.iter().map(|(&partition, _)| partition));
        }
        self.unindexed_batches(rows, held)
    }

    fn save(&mut self, rows: &mut dyn Rows) {
        self.tables().into_iter().for_each(|table| table.save(rows));
    }
}
