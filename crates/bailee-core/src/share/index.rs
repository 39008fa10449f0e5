//! A partition's offset index: a row for each batch, keyed by the batch's last offset, so that the
//! first row at or after an offset is the batch that holds it.

use bailee_proto::{BatchId, IndexedBatch, LogSlice, PartitionId, ReadLogs, Reason};
use prost::Message;

use super::ShareMachine;
use crate::rows::{Fault, Key, Rows, Tag, scan_while};

pub(super) fn insert(rows: &mut dyn Rows, partition: PartitionId, batch: &IndexedBatch) {
    Key::new(Tag::Index).partition(partition).number(batch.offsets().end - 1).store(rows, batch);
}

/// Visits the batches from the one that holds `offset`, for as long as `visit` returns true.
pub(super) fn walk(
    rows: &dyn Rows,
    partition: PartitionId,
    offset: u64,
    mut visit: impl FnMut(IndexedBatch) -> bool,
) -> Result<(), Fault> {
    let keys = Key::new(Tag::Index).partition(partition).descendants_from(offset);
    scan_while(rows, keys, |_, batch| Ok(visit(batch)))
}

/// The batch that a row refers to, if any. A replica must have it before it takes up the row.
pub fn batch_of_row(key: &[u8], value: &[u8]) -> Result<Option<BatchId>, Fault> {
    if key.first() != Some(&(Tag::Index as u8)) {
        return Ok(None);
    }
    let partition = Key::parse_partition(key).ok_or_else(|| Fault::Damaged("a short index key".into()))?;
    Ok(Some(BatchId { partition, position: IndexedBatch::decode(value)?.position }))
}

/// The batches at each cursor, within the byte limits, except that the very first always fits.
pub fn read_log(machine: &ShareMachine, rows: &dyn Rows, read: &ReadLogs) -> Result<Vec<LogSlice>, Fault> {
    let mut total_bytes = 0;
    let mut slices = Vec::with_capacity(read.cursors.len());
    for cursor in &read.cursors {
        let mut slice = LogSlice::default();
        match machine.end_offset(cursor.partition) {
            Err(refusal) => slice.refusal = Some(refusal),
            Ok(end) if cursor.offset > end => {
                slice.refusal =
                    Some(Reason::OffsetOutOfRange.because(format!("the partition ends at {end}")));
            }
            Ok(end) => slice.end_offset = end,
        }
        if cursor.offset < slice.end_offset {
            let limit = u64::from(read.max_bytes).min(total_bytes + u64::from(cursor.max_bytes));
            walk(rows, cursor.partition, cursor.offset, |batch| {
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
    Ok(slices)
}
