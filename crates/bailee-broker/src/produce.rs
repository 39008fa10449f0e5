//! Producing: check each batch whole, then append it as it came.

use std::time::Duration;

use bailee_batch::{Limits, Summary};
use bailee_cluster::{HOLD, Submitted, within};
use bailee_proto::{Append, Appended, CoordinatorId, NewProducer, Reason, Refusal, Sequence};
use bytes::Bytes;
use tokio::time::Instant;

use crate::routing::Route;
use crate::{Broker, PartitionRef};

/// librdkafka cannot read a zstd batch that inflates to much more than this.
const MAX_DECOMPRESSED_BYTES: usize = 32_000_000;
/// A batch that inflates to more than this is checked off the runtime's threads.
const INLINE_DECOMPRESSED_BYTES: usize = 256 << 10;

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
        let mut submitted = Vec::with_capacity(batches.len());
        for (batch, route) in batches.into_iter().zip(routes) {
            submitted.push(within(remaining(), async { self.append(route?, batch.data).await }).await);
            tokio::task::consume_budget().await;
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

    async fn append(&self, route: Route, data: Bytes) -> Result<Submitted<Appended>, Refusal> {
        let summary =
            self.validate(&data, route.max_batch_bytes.unwrap_or(self.settings.max_batch_bytes)).await?;
        if summary.transactional {
            return Err(Reason::InvalidBatch.because("transactions are not supported"));
        }
        let sequence = u64::try_from(summary.producer_id).ok().map(|producer| Sequence {
            producer,
            epoch: summary.producer_epoch as u32,
            first: summary.base_sequence as u32,
        });
        let Summary { records, max_timestamp, .. } = summary;
        let append =
            Append { partition: route.partition, records, bytes: data.len() as u32, max_timestamp, sequence };
        Ok(self.node.submit(route.coordinator, append, data).await)
    }

    async fn validate(&self, data: &Bytes, max_batch_bytes: usize) -> Result<Summary, Refusal> {
        let limits = move |max_decompressed_bytes| Limits { max_batch_bytes, max_decompressed_bytes };
        match bailee_batch::validate(data, &limits(INLINE_DECOMPRESSED_BYTES)) {
            Err(bailee_batch::Error::TooLarge { decompressed: true, .. }) => {}
            checked => return checked.map_err(refusal),
        }
        let (turn, data) = (self.decompressions.clone().acquire_owned().await, data.clone());
        let checked = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            bailee_batch::validate(&data, &limits(MAX_DECOMPRESSED_BYTES))
        });
        checked.await.map_err(|error| Reason::Internal.because(error.to_string()))?.map_err(refusal)
    }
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
