//! Raising a partition's start offset: how far retention wants to, and what that does to groups.

use bailee_proto::{IndexRow, Missed, PartitionId, PartitionRow, Reason, Trim, Trimmed, Trimmer, WindowKey};

use super::{ShareMachine, dead, index, producer};
use crate::coordinator::{Context, Stop};
use crate::rows::{Fault, Rows};

/// Each dead range costs a trim some reads. Retention goes past more of them in several steps.
const MAX_DEAD_RANGES_PER_TRIM: usize = 2048;
/// The same for records that are set aside: a trim goes this far past the first.
pub(super) const MAX_WAITING_RECORDS_PER_TRIM: u64 = 8192;

/// What a partition keeps. Whole batches go, oldest first.
#[derive(Clone, Copy, Debug, Default)]
pub struct Retention {
    /// Since a record was appended. It then goes once every group has finished it.
    pub default_ms: Option<u64>,
    /// Since a record's own timestamp.
    pub limit_ms: Option<u64>,
    /// The least that stays, as in Kafka.
    pub limit_bytes: Option<u64>,
}

impl ShareMachine {
    /// The partitions from `first` on that have records.
    pub fn partitions_with_records(&self, first: PartitionId) -> impl Iterator<Item = PartitionId> {
        let all = self.partitions.range(first..);
        all.filter(|(_, log)| log.start_offset < log.end_offset).map(|(&partition, _)| partition)
    }

    /// The command that would enforce `retention` at this time, if one is needed.
    pub fn due_trim(
        &self,
        rows: &dyn Rows,
        partition: PartitionId,
        retention: Retention,
        wall_ms: u64,
    ) -> Result<Option<Trim>, Fault> {
        let Ok(log) = self.partition(partition) else { return Ok(None) };
        let kept = log.start_offset..log.end_offset;
        let first_where =
            |reached: &dyn Fn(&IndexRow) -> bool| index::bisect(rows, partition, kept.clone(), reached);
        let trim =
            |before, by: Trimmer| (before > kept.start).then(|| Trim { partition, before, by: by.into() });

        let mut limit = kept.start;
        if let Some(ms) = retention.limit_ms {
            let young = index::find_time(rows, partition, kept.clone(), wall_ms.saturating_sub(ms) as i64)?;
            limit = young.map_or(kept.end, |batch| batch.first_offset);
        }
        if let Some(bytes) = retention.limit_bytes {
            limit = limit.max(first_where(&|row| log.bytes - row.bytes < bytes)?);
        }
        let (None, Some(ms)) = (trim(limit, Trimmer::RetentionLimit), retention.default_ms) else {
            return Ok(trim(limit, Trimmer::RetentionLimit));
        };
        let young = first_where(&|row| row.appended_wall_ms >= wall_ms.saturating_sub(ms))?;
        Ok(trim(young.min(self.first_unfinished(partition)), Trimmer::DefaultRetention))
    }

    pub(super) fn trim(&mut self, context: &mut Context, trim: &Trim) -> Result<Trimmed, Stop> {
        let partition = trim.partition;
        let log = self.partition(partition)?;
        let mut before = trim.before;
        if before > log.end_offset {
            let message = format!("the partition ends at {}", log.end_offset);
            return Err(Reason::OffsetOutOfRange.because(message).into());
        }
        if trim.by() == Trimmer::DefaultRetention {
            before = before.min(self.first_unfinished(partition));
        }
        let readers: Vec<_> = self.readers_of(partition.topic).collect();
        for &group in &readers {
            let key = WindowKey { group, partition };
            if self
                .windows
                .get(&key)
                .is_some_and(|window| window.parked() > 0 && window.start_offset() < before)
            {
                let first = self.with_window(context, key, |window, scope| {
                    window.next_parked(scope, log.start_offset)
                })??;
                before = first.map_or(before, |first| before.min(first + MAX_WAITING_RECORDS_PER_TRIM));
            }
        }
        let mut freed = log.start_offset;
        for &group in &readers {
            let key = WindowKey { group, partition };
            if trim.by() == Trimmer::Operator {
                freed = freed.min(dead::discard_before(context.rows, key, before)?.unwrap_or(freed));
            } else {
                let passed = dead::dead_letters(
                    context.rows,
                    key,
                    log.start_offset..before,
                    MAX_DEAD_RANGES_PER_TRIM,
                )?;
                if let Some(last) = passed.get(MAX_DEAD_RANGES_PER_TRIM - 1) {
                    before = before.min(last.offsets.end);
                }
            }
        }

        let start_offset = before.max(log.start_offset);
        self.partitions.insert(partition, PartitionRow { start_offset, ..log });
        // Redriven records below the former start are spared, as they were while dead.
        let dropped = if trim.by() == Trimmer::Operator { 0 } else { log.start_offset.min(before) }..before;
        let mut unfinished = Vec::new();
        for group in readers {
            let key = WindowKey { group, partition };
            let Some(first) = self.windows.get(&key).map(|window| window.start_offset()) else { continue };
            if first < dropped.end {
                freed = freed.min(first.max(dropped.start));
                let records =
                    self.with_window(context, key, |window, scope| window.skip(scope, dropped.clone()))??;
                unfinished.extend((records > 0).then_some(Missed { group, topic: partition.topic, records }));
            }
        }
        self.sweep(context, partition, freed..before)?;
        if start_offset > log.start_offset {
            producer::forget_idle(context, partition, start_offset)?;
        }
        Ok(Trimmed { start_offset, unfinished })
    }

    fn first_unfinished(&self, partition: PartitionId) -> u64 {
        let start = |group| Some(self.windows.get(&WindowKey { group, partition })?.start_offset());
        self.readers_of(partition.topic).filter_map(start).min().unwrap_or(u64::MAX)
    }
}
