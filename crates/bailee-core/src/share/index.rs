//! A partition's offset index: a row for each batch, keyed by the batch's last offset, so that the
//! first row at or after an offset is the batch that holds it.

use std::ops::Range;

use bailee_proto::{BatchId, IndexRow, IndexedBatch, PartitionId};
use prost::Message;

use crate::rows::{Fault, Key, Rows, Tag, scan_while};

pub(super) fn prefix(partition: PartitionId) -> Key {
    Key::new(Tag::Index).partition(partition)
}

pub(super) fn insert(rows: &mut dyn Rows, partition: PartitionId, row: &IndexRow) {
    prefix(partition).number(row.batch.offsets().end - 1).store(rows, row);
}

/// Visits the batches from the one that holds `offset`, for as long as `visit` returns true.
pub(super) fn walk(
    rows: &dyn Rows,
    partition: PartitionId,
    offset: u64,
    mut visit: impl FnMut(IndexedBatch) -> bool,
) -> Result<(), Fault> {
    walk_rows(rows, partition, offset, |row| visit(row.batch))
}

pub(super) fn walk_rows(
    rows: &dyn Rows,
    partition: PartitionId,
    offset: u64,
    mut visit: impl FnMut(IndexRow) -> bool,
) -> Result<(), Fault> {
    scan_while(rows, prefix(partition).descendants_from(offset), |_, row| Ok(visit(row)))
}

/// The first `wanted` row from the one that holds `offset`.
pub(super) fn find(
    rows: &dyn Rows,
    partition: PartitionId,
    offset: u64,
    wanted: impl Fn(&IndexRow) -> bool,
) -> Result<Option<IndexRow>, Fault> {
    let mut found = None;
    scan_while(rows, prefix(partition).descendants_from(offset), |_, row| {
        found = Some(row).filter(&wanted);
        Ok(found.is_none())
    })?;
    Ok(found)
}

/// The first of `offsets` whose row has `reached` something that every later row has too, or their end.
pub(super) fn bisect(
    rows: &dyn Rows,
    partition: PartitionId,
    mut offsets: Range<u64>,
    reached: impl Fn(&IndexRow) -> bool,
) -> Result<u64, Fault> {
    // Retention mostly finds that nothing is due, which the first row shows.
    let mut probe = offsets.start;
    while !offsets.is_empty() {
        match find(rows, partition, probe, |_| true)? {
            Some(row) if !reached(&row) => offsets.start = row.batch.offsets().end.min(offsets.end),
            row => offsets.end = row.map_or(probe, |row| row.batch.first_offset.clamp(offsets.start, probe)),
        }
        probe = offsets.start.midpoint(offsets.end);
    }
    Ok(offsets.end)
}

/// The first batch with a record of `timestamp` or later, among those that hold `offsets`, which
/// reach to the partition's end.
pub(super) fn find_time(
    rows: &dyn Rows,
    partition: PartitionId,
    offsets: Range<u64>,
    timestamp: i64,
) -> Result<Option<IndexedBatch>, Fault> {
    let earliest = bisect(rows, partition, offsets.clone(), |row| row.peak_timestamp >= timestamp)?;
    if earliest == offsets.end {
        return Ok(None);
    }
    // The peak may be that of a batch before `offsets`.
    Ok(find(rows, partition, earliest, |row| row.batch.max_timestamp >= timestamp)?.map(|row| row.batch))
}

/// None if the record has been deleted.
pub fn batch_holding(
    rows: &dyn Rows,
    partition: PartitionId,
    offset: u64,
) -> Result<Option<IndexedBatch>, Fault> {
    let next = find(rows, partition, offset, |_| true)?;
    Ok(next.map(|row| row.batch).filter(|batch| batch.first_offset <= offset))
}

/// The batch that a row refers to, if any. A replica must have it before it takes up the row.
pub fn batch_of_row(key: &[u8], value: &[u8]) -> Result<Option<BatchId>, Fault> {
    if key.first() != Some(&(Tag::Index as u8)) {
        return Ok(None);
    }
    let partition = Key::parse_partition(key).ok_or_else(|| Fault::Damaged("a short index key".into()))?;
    Ok(Some(BatchId { partition, position: IndexRow::decode(value)?.batch.position }))
}
