//! What a leader answers without writing: records by offset, offsets by time, and groups' progress.

use std::collections::{BTreeMap, BTreeSet};

use bailee_proto::{
    Arrival, GroupId, GroupProgress, HeldRange, HeldRanges, Holders, IndexRow, IndexedBatch, Locate,
    LogSlice, LogSlices, PartitionId, Probe, Progress, ReadHeld, ReadLogs, ReadProgress, Reason, Seek, Stamp,
    WindowKey, probe,
};

use super::{ShareMachine, index};
use crate::rows::{Fault, Rows};

impl ShareMachine {
    /// The batches at each cursor, within the byte limits, except that the very first always fits.
    pub fn read_logs(&self, rows: &dyn Rows, read: &ReadLogs) -> Result<LogSlices, Fault> {
        let mut total_bytes = 0;
        let mut slices = Vec::with_capacity(read.cursors.len());
        for cursor in &read.cursors {
            let mut slice = self.bounds(cursor.partition);
            let (start, end) = (slice.start_offset, slice.end_offset);
            if !(start..=end).contains(&cursor.offset) {
                let out_of_range = format!("the partition starts at {start} and ends at {end}");
                slice.refusal.get_or_insert(Reason::OffsetOutOfRange.because(out_of_range));
            } else if cursor.offset < end {
                let limit = u64::from(read.max_bytes).min(total_bytes + u64::from(cursor.max_bytes));
                index::walk(rows, cursor.partition, cursor.offset, |batch| {
                    let fits = total_bytes == 0 || total_bytes + u64::from(batch.bytes) <= limit;
                    if fits {
                        total_bytes += u64::from(batch.bytes);
                        slice.batches.push(batch);
                    }
                    fits
                })?;
            }
            slices.push(slice);
        }
        Ok(LogSlices { slices })
    }

    pub fn locate(&self, rows: &dyn Rows, locate: &Locate) -> Result<LogSlices, Fault> {
        let answer = |probe: &Probe| {
            let mut slice = self.bounds(probe.partition);
            slice.batches.extend(self.probe(rows, probe)?);
            Ok(slice)
        };
        Ok(LogSlices { slices: locate.probes.iter().map(answer).collect::<Result<_, Fault>>()? })
    }

    pub fn progress(&self, rows: &dyn Rows, read: &ReadProgress) -> Result<GroupProgress, Fault> {
        let mut partitions = Vec::new();
        for (key, window) in read.topics.iter().flat_map(|&topic| self.windows_on(read.group, topic)) {
            let (partition, Ok(end)) = (key.partition, self.end_offset(key.partition)) else { continue };
            let offset = window.first_waiting();
            let row =
                (read.with_ages && offset < end).then(|| index::find(rows, partition, offset, |_| true));
            let arrival = |row: IndexRow| Arrival { offset, appended_wall_ms: row.appended_wall_ms };
            partitions.push(Progress {
                partition,
                start_offset: window.start_offset(),
                lag: window.unfinished(end),
                begun: window.begun,
                locked: window.locked(),
                parked: window.parked(),
                oldest_waiting: row.transpose()?.flatten().map(arrival),
            });
        }
        Ok(GroupProgress { partitions })
    }

    pub fn holders(&self) -> Holders {
        Holders {
            ids: self.all_locks().map(|lock| lock.holder).collect::<BTreeSet<_>>().into_iter().collect(),
        }
    }

    pub fn held(&self, read: &ReadHeld, now: Stamp) -> HeldRanges {
        let window = self.windows.get(&read.window).filter(|_| read.offsets.first < read.offsets.end);
        let locks = window.into_iter().flat_map(|window| window.locks_within(read.offsets.offsets()));
        let ranges = locks.take(read.limit as usize).map(|(offsets, lock)| HeldRange {
            offsets: offsets.into(),
            holder: lock.holder,
            delivery_count: lock.history.delivery_count,
            since_wall_ms: lock.since_wall_ms,
            left_ms: lock.deadline_ms.saturating_sub(now.lock_ms),
        });
        HeldRanges { ranges: ranges.collect() }
    }

    /// About how many bytes the records take that the group has yet to be given.
    pub fn backlog_bytes(&self, group: GroupId, partitions: &[PartitionId]) -> u64 {
        let backlog = |&partition| {
            let window = self.windows.get(&WindowKey { group, partition })?;
            self.bytes_of(partition, |end| window.unfinished(end) - window.locked() - window.parked())
        };
        partitions.iter().filter_map(backlog).sum()
    }

    /// About how many bytes each group keeps from default retention.
    pub fn pinned_bytes(&self) -> BTreeMap<GroupId, u64> {
        let mut pinned = BTreeMap::new();
        for (key, window) in self.windows.iter() {
            let bytes = self.bytes_of(key.partition, |end| end.saturating_sub(window.start_offset()));
            *pinned.entry(key.group).or_default() += bytes.unwrap_or(0);
        }
        pinned
    }

    /// What each waiting window needs, with the offset to look from.
    pub fn wanted_seeks(&self) -> impl Iterator<Item = Seek> {
        self.watch.seeking.iter().filter_map(|&key| {
            let window = self.windows.get(&key)?;
            Some(Seek { window: key, timestamp: window.sought_timestamp?, offset: window.end })
        })
    }

    fn bounds(&self, partition: PartitionId) -> LogSlice {
        match self.partition(partition) {
            Ok(log) => {
                LogSlice { start_offset: log.start_offset, end_offset: log.end_offset, ..LogSlice::default() }
            }
            Err(refusal) => LogSlice { refusal: Some(refusal), ..LogSlice::default() },
        }
    }

    fn probe(&self, rows: &dyn Rows, probe: &Probe) -> Result<Option<IndexedBatch>, Fault> {
        let (partition, Some(wanted), Ok(log)) =
            (probe.partition, probe.wanted, self.partition(probe.partition))
        else {
            return Ok(None);
        };
        let offsets = probe.from.max(log.start_offset).min(log.end_offset)..log.end_offset;
        match wanted {
            probe::Wanted::Timestamp(timestamp) => {
                return index::find_time(rows, partition, offsets, timestamp);
            }
            probe::Wanted::Holding(_) => return index::batch_holding(rows, partition, probe.from),
            probe::Wanted::Newest(_) => {}
        }
        let mut newest = index::find_time(rows, partition, offsets.clone(), log.peak_timestamp)?;
        // The record with the peak has been deleted.
        if newest.is_none() && !offsets.is_empty() {
            index::walk(rows, partition, offsets.start, |batch| {
                if newest.is_none_or(|newest| newest.max_timestamp < batch.max_timestamp) {
                    newest = Some(batch);
                }
                true
            })?;
        }
        Ok(newest)
    }

    /// The size of so many average records. `records` is given the partition's end offset.
    fn bytes_of(&self, partition: PartitionId, records: impl FnOnce(u64) -> u64) -> Option<u64> {
        let log = self.partitions.get(&partition)?;
        let bytes = u128::from(log.bytes) * u128::from(records(log.end_offset));
        Some(bytes.checked_div(log.end_offset.into())? as u64)
    }
}
