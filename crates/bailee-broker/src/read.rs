//! Turning batch references into what a client reads, and reading partitions by offset.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{ControlFlow, Range};
use std::time::Duration;

use bailee_batch::{Record, SharedRecord, Unpacked};
use bailee_cluster::{HOLD, within};
use bailee_proto::{
    BatchId, CoordinatorId, Grant, GrantedRange, IndexedBatch, LogCursor, LogSlice, LogSlices, PartitionId,
    ReadLogs, Reason, Refusal,
};
use bytes::{Bytes, BytesMut};
use futures::future::select_all;

use crate::routing::Route;
use crate::{Broker, PartitionRef, produce};

/// The most that one response is filled to, whatever a client allows. Its first batch may exceed it.
pub(crate) const MAX_RESPONSE_BYTES: u32 = 16 << 20;
/// What a message of loose records is filled to. gRPC clients take 4 MB by default.
pub(crate) const MESSAGE_BYTES: usize = 1 << 20;
/// A leader cannot tell that a reader has left, so a longer wait is cut to this.
const MAX_WAIT: Duration = Duration::from_secs(1);
/// A partition's coordinator never changes and its offsets never go back, so it has one epoch.
pub const LEADER_EPOCH: i32 = 0;

pub struct ReadRequest<'a> {
    pub partition: PartitionRef<'a>,
    pub offset: u64,
    pub max_bytes: u32,
}

#[derive(Clone, Default)]
pub struct LogRecords {
    pub start_offset: u64,
    pub end_offset: u64,
    pub batches: Bytes,
}

/// Some of a partition's records, and the batches that hold them, both ascending.
pub(crate) struct Selection<'a> {
    pub partition: PartitionId,
    pub offsets: Vec<Range<u64>>,
    pub batches: &'a [IndexedBatch],
}

impl Broker {
    /// Reads from each offset without locking anything, waiting up to `wait` for a first record.
    pub async fn read(
        &self,
        reads: &[ReadRequest<'_>],
        max_bytes: u32,
        wait: Duration,
    ) -> Vec<Result<LogRecords, Refusal>> {
        let routes = self.route(&reads.iter().map(|read| read.partition).collect::<Vec<_>>()).await;
        let mut results = vec![Ok(LogRecords::default()); reads.len()];
        let mut cursors: BTreeMap<CoordinatorId, (Vec<usize>, Vec<LogCursor>)> = BTreeMap::new();
        let mut seen = BTreeSet::new();
        for (place, (read, route)) in reads.iter().zip(routes).enumerate() {
            match route {
                Ok(route) if !seen.insert(route.partition) => {
                    results[place] = Err(Reason::InvalidRequest.because("the partition is named twice"));
                }
                Err(refusal) => results[place] = Err(refusal),
                Ok(route) => {
                    let (places, cursors) = cursors.entry(route.coordinator).or_default();
                    places.push(place);
                    cursors.push(LogCursor {
                        partition: route.partition,
                        offset: read.offset,
                        max_bytes: read.max_bytes,
                    });
                }
            }
        }
        if !cursors.is_empty() && results.iter().all(Result::is_ok) {
            let wait = wait.min(MAX_WAIT);
            let watches =
                cursors.iter().map(|(&id, (_, cursors))| Box::pin(self.find_batches(id, cursors, 1, wait)));
            drop(select_all(watches).await);
        }

        let mut bytes_left = max_bytes.clamp(1, MAX_RESPONSE_BYTES);
        for (coordinator, (places, cursors)) in cursors {
            let read = self.read_at(coordinator, &cursors, &mut bytes_left).await;
            for (nth, place) in places.into_iter().enumerate() {
                results[place] =
                    read.as_ref().map_or_else(|refusal| Err(refusal.clone()), |read| read[nth].clone());
            }
        }
        results
    }

    pub(crate) async fn find_batches(
        &self,
        coordinator: CoordinatorId,
        cursors: &[LogCursor],
        max_bytes: u32,
        wait: Duration,
    ) -> Result<Vec<LogSlice>, Refusal> {
        let read = || ReadLogs { cursors: cursors.to_vec(), max_bytes, wait_ms: wait.as_millis() as u32 };
        let LogSlices { slices } = within(wait + HOLD, self.node.ask(coordinator, read)).await?;
        Ok(slices)
    }

    async fn read_at(
        &self,
        coordinator: CoordinatorId,
        cursors: &[LogCursor],
        bytes_left: &mut u32,
    ) -> Result<Vec<Result<LogRecords, Refusal>>, Refusal> {
        let mut slices = self.find_batches(coordinator, cursors, *bytes_left, Duration::ZERO).await?;
        if *bytes_left == 0 {
            slices.iter_mut().for_each(|slice| slice.batches.clear());
        }
        let bytes = slices.iter().flat_map(|slice| &slice.batches).map(|batch| batch.bytes).sum();
        *bytes_left = bytes_left.saturating_sub(bytes);
        let selections = cursors.iter().zip(&slices).map(|(cursor, slice)| Selection {
            partition: cursor.partition,
            offsets: slice.batches.iter().map(IndexedBatch::offsets).collect(),
            batches: &slice.batches,
        });
        let selections: Vec<_> = selections.collect();
        let records = encode(&selections, self.load(coordinator, &selections, Vec::new()).await?)?;
        let result = |(slice, batches): (LogSlice, _)| {
            let LogSlice { refusal, start_offset, end_offset, .. } = slice;
            refusal.map_or(Ok(LogRecords { start_offset, end_offset, batches }), Err)
        };
        Ok(slices.into_iter().zip(records).map(result).collect())
    }

    /// Gives `visit` each record of a stored batch, with its offset, until it breaks.
    pub(crate) async fn fold_records<T: Send + 'static>(
        &self,
        route: Route,
        batch: IndexedBatch,
        mut state: T,
        visit: impl Fn(&mut T, u64, Record) -> ControlFlow<()> + Send + 'static,
    ) -> Result<T, Refusal> {
        let id = BatchId { partition: route.partition, position: batch.position };
        let data = within(HOLD, self.node.read_batches(route.coordinator, &[id])).await?.remove(0);
        self.decompressing(move || {
            let offset = |record: &Record| batch.first_offset + u64::from(record.offset_delta);
            bailee_batch::read_records(&data, |record| visit(&mut state, offset(&record), record))
                .map(|()| state)
        })
        .await
    }

    pub(crate) async fn unpack(&self, batch: &Bytes, first_offset: u64) -> Result<Unpacked, Refusal> {
        match Unpacked::new(batch, first_offset, produce::INLINE_DECOMPRESSED_BYTES) {
            Err(bailee_batch::Error::TooLarge { .. }) => {
                let batch = batch.clone();
                self.decompressing(move || Unpacked::new(&batch, first_offset, usize::MAX)).await
            }
            unpacked => unpacked.map_err(produce::refusal),
        }
    }

    /// The selections' batches, as they are stored. `carried` has all of them, or none.
    pub(crate) async fn load(
        &self,
        coordinator: CoordinatorId,
        selections: &[Selection<'_>],
        carried: Vec<Bytes>,
    ) -> Result<Vec<Bytes>, Refusal> {
        let ids: Vec<_> = selections.iter().flat_map(Selection::batch_ids).collect();
        if carried.len() == ids.len() {
            return Ok(carried);
        }
        within(HOLD, self.node.read_batches(coordinator, &ids)).await
    }
}

/// The record batches to send for each selection, given what [`Broker::load`] gave.
pub(crate) fn encode(selections: &[Selection], stored: Vec<Bytes>) -> Result<Vec<Bytes>, Refusal> {
    let mut stored = stored.into_iter();
    selections.iter().map(|selection| selection.encode(&mut stored)).collect()
}

/// About what a loose record takes in a message.
pub(crate) fn weigh(record: &SharedRecord) -> usize {
    record.bytes() + 24 + 8 * record.headers.len()
}

impl<'a> From<&'a Grant> for Selection<'a> {
    fn from(grant: &'a Grant) -> Self {
        let offsets = grant.ranges.iter().map(GrantedRange::offsets).collect();
        Self { partition: grant.partition, offsets, batches: &grant.batches }
    }
}

impl Selection<'_> {
    fn batch_ids(&self) -> impl Iterator<Item = BatchId> {
        self.batches.iter().map(|batch| BatchId { partition: self.partition, position: batch.position })
    }

    /// Takes one of `stored` for each of the selection's batches.
    fn encode(&self, stored: &mut impl Iterator<Item = Bytes>) -> Result<Bytes, Refusal> {
        // Growing would copy the earlier batches. Of a lone one, only a slice may be wanted.
        let bytes = self.batches.iter().map(|batch| batch.bytes as usize).sum();
        let mut out = BytesMut::with_capacity(if self.batches.len() > 1 { bytes } else { 0 });
        for (batch, data) in self.batches.iter().zip(stored) {
            let Range { start: base, end } = batch.offsets();
            let ahead = &self.offsets[self.offsets.partition_point(|offsets| offsets.end <= base)..];
            let within_batch = ahead.iter().take_while(|offsets| offsets.start < end);
            let delta = |offset: u64| (offset.clamp(base, end) - base) as u32;
            let wanted: Vec<_> =
                within_batch.map(|offsets| delta(offsets.start)..delta(offsets.end)).collect();
            if !wanted.is_empty() {
                bailee_batch::write_for_delivery(&data, base, LEADER_EPOCH, &wanted, &mut out)
                    .map_err(produce::refusal)?;
            }
        }
        Ok(out.freeze())
    }
}
