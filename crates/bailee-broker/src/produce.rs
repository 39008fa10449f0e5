//! Producing: check each batch whole, then append it as it came.

use std::time::Duration;

use bailee_batch::{Limits, Summary};
use bailee_cluster::{HOLD, within};
use bailee_proto::{Append, CoordinatorId, NewProducer, Reason, Refusal, Sequence};
use bytes::Bytes;
use tokio::time::Instant;

use crate::routing::Route;
use crate::settings::table;
use crate::{Broker, PartitionRef};

/// librdkafka cannot read a zstd batch that inflates to much more than this.
const MAX_DECOMPRESSED_BYTES: usize = 32_000_000;
/// A batch that inflates to more than this is checked off the runtime's threads.
pub(crate) const INLINE_DECOMPRESSED_BYTES: usize = 256 << 10;
/// After so many large batches of one request have failed their check, its others are not inflated.
const MAX_COSTLY_REFUSALS: u32 = 2;

pub struct NewBatch<'a> {
    pub partition: PartitionRef<'a>,
    pub data: Bytes,
}

impl Broker {
    /// Gives each batch its place in its partition's order, so that a connection's next request may
    /// follow at once. The returned future gives each one's first offset, once a quorum has it.
    pub async fn produce(
        &self,
        batches: Vec<NewBatch<'_>>,
        timeout: Duration,
    ) -> impl Future<Output = Vec<Result<u64, Refusal>>> + use<> {
        let deadline = Instant::now() + timeout.max(HOLD);
        let remaining = move || deadline.saturating_duration_since(Instant::now());
        let routes = self.route(&batches.iter().map(|batch| batch.partition).collect::<Vec<_>>()).await;
        let (mut checked, mut costly_refusals) = (Vec::with_capacity(batches.len()), 0);
        for (batch, route) in batches.iter().zip(routes) {
            let check = async { self.check(route?, &batch.data, &mut costly_refusals).await };
            checked.push(within(remaining(), check).await);
            tokio::task::consume_budget().await;
        }
        // The batches share their request's memory, which those that are kept would hold on to.
        let copy = checked.iter().any(Result::is_err);
        let mut submitted = Vec::with_capacity(batches.len());
        for (NewBatch { data, .. }, checked) in batches.into_iter().zip(checked) {
            let submit = async {
                let (coordinator, append) = checked?;
                let data = if copy { Bytes::copy_from_slice(&data) } else { data };
                Ok(self.node.submit(coordinator, append, data).await)
            };
            submitted.push(within(remaining(), submit).await);
        }
        async move {
            let mut offsets = Vec::with_capacity(submitted.len());
            for submitted in submitted {
                offsets
                    .push(within(remaining(), async { Ok(submitted?.outcome().await?.first_offset) }).await);
            }
            offsets
        }
    }

    pub async fn new_producer_id(&self) -> Result<u64, Refusal> {
        Ok(within(HOLD, self.node.call(CoordinatorId::GROUP, NewProducer {})).await?.id)
    }

    /// Refuses while a node that would store the records is short of disk space.
    pub(crate) fn check_room(&self, route: Route) -> Result<(), Refusal> {
        self.node.disk_alarm(route.coordinator).map_or(Ok(()), |alarm| Err(Reason::DiskFull.because(alarm)))
    }

    async fn check(
        &self,
        route: Route,
        data: &Bytes,
        costly_refusals: &mut u32,
    ) -> Result<(CoordinatorId, Append), Refusal> {
        self.check_room(route)?;
        let (max_batch_bytes, max_ahead_ms) = self.node.catalogue(|catalogue| {
            let layers = self.layers(catalogue, catalogue.topic(route.partition.topic).ok());
            (layers.amount(&table::MAX_BATCH_BYTES) as usize, layers.amount(&table::MAX_TIME_AHEAD_MS))
        });
        let summary = self.validate(data, max_batch_bytes, costly_refusals).await?;
        let max_timestamp = summary.max_timestamp;
        if summary.transactional {
            return Err(Reason::InvalidBatch.because("transactions are not supported"));
        }
        // Retention by time would stop at such a record.
        if i128::from(max_timestamp) > i128::from(self.node.wall_ms()) + i128::from(max_ahead_ms) {
            return Err(Reason::InvalidTimestamp.because(format!(
                "timestamp {max_timestamp} is more than message.timestamp.after.max.ms ({max_ahead_ms}) ahead"
            )));
        }
        Ok((route.coordinator, append_of(route, data, summary)))
    }

    async fn validate(
        &self,
        data: &Bytes,
        max_batch_bytes: usize,
        costly_refusals: &mut u32,
    ) -> Result<Summary, Refusal> {
        let limits = move |max_decompressed_bytes| Limits { max_batch_bytes, max_decompressed_bytes };
        match bailee_batch::validate(data, &limits(INLINE_DECOMPRESSED_BYTES)) {
            Err(bailee_batch::Error::TooLarge { decompressed: true, .. }) => {}
            checked => return checked.map_err(refusal),
        }
        if *costly_refusals >= MAX_COSTLY_REFUSALS {
            return Err(
                Reason::TimedOut.because("other batches of the request were refused; send this one again")
            );
        }
        let data = data.clone();
        let checked =
            self.decompressing(move || bailee_batch::validate(&data, &limits(MAX_DECOMPRESSED_BYTES)));
        checked.await.inspect_err(|_| *costly_refusals += 1)
    }
}

pub(crate) fn append_of(route: Route, data: &Bytes, summary: Summary) -> Append {
    let Summary { records, max_timestamp, latest_due_ms, .. } = summary;
    let sequence = u64::try_from(summary.producer_id).ok().map(|producer| Sequence {
        producer,
        epoch: summary.producer_epoch as u32,
        first: summary.base_sequence as u32,
        checksum: None,
    });
    let (partition, bytes) = (route.partition, data.len() as u32);
    Append { partition, records, bytes, max_timestamp, sequence, copy: None, latest_due_ms }
}

pub(crate) fn refusal(error: bailee_batch::Error) -> Refusal {
    use bailee_batch::Error;
    let reason = match error {
        Error::Corrupt(_) => Reason::CorruptBatch,
        Error::Invalid(_) | Error::UnsupportedFormat(_) => Reason::InvalidBatch,
        Error::TooLarge { .. } => Reason::BatchTooLarge,
        Error::UnsupportedCompression(_) => Reason::UnsupportedCompression,
    };
    reason.because(error.to_string())
}
