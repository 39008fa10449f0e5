//! Writing the copies of one partition's dead letters, in the order of their queue.

use std::ops::{ControlFlow, Range};

use bailee_batch::{Builder, Header, Record};
use bailee_cluster::{HOLD, ShareReplica, within};
use bailee_core::share::batch_holding;
use bailee_proto::{
    Append, Cause, CopyMark, CopyPlace, CopyRow, GroupId, PartitionId, Reason, Refusal, TopicId,
};

use crate::Broker;
use crate::routing::Route;

/// Of a batch of several copies. Larger ones would only be cut down again for delivery.
const TARGET_BATCH_BYTES: usize = 256 << 10;
/// The header for what a native worker said of the record.
const REASON: &str = "bailee-reason";

pub(super) struct Destination {
    pub group: GroupId,
    pub group_name: String,
    pub topic: TopicId,
    pub partitions: u32,
    pub max_batch_bytes: usize,
    /// A copy has its record's key, value and headers.
    pub with_records: bool,
}

pub(super) struct Copier<'a> {
    broker: &'a Broker,
    replica: &'a ShareReplica,
    from: PartitionId,
    destination: &'a Destination,
    to: Route,
    timestamp: i64,
    /// The batch being built, and the first and last copy in it.
    pending: Option<(Builder, CopyPlace, CopyPlace)>,
    /// The offsets and records of the batch that was read last.
    opened: (Range<u64>, Vec<Original>),
}

#[derive(Default)]
struct Original {
    key: Option<Vec<u8>>,
    value: Option<Vec<u8>>,
    headers: Vec<(String, Option<Vec<u8>>)>,
}

enum Interruption {
    Refused(Refusal),
    /// By a former leader, or an earlier try.
    CopiedThrough(CopyPlace),
}

impl From<Refusal> for Interruption {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl<'a> Copier<'a> {
    pub fn new(
        broker: &'a Broker,
        replica: &'a ShareReplica,
        from: PartitionId,
        destination: &'a Destination,
        to: Route,
    ) -> Self {
        let timestamp = broker.node.wall_ms() as i64;
        Self { broker, replica, from, destination, to, timestamp, pending: None, opened: Default::default() }
    }

    /// Returns once the partition has a copy of every record in the rows.
    pub async fn copy(mut self, rows: &[(u64, CopyRow)]) -> Result<(), Refusal> {
        let mut copied = None;
        loop {
            match self.copy_after(copied, rows).await {
                Ok(()) => return Ok(()),
                Err(Interruption::Refused(refusal)) => return Err(refusal),
                Err(Interruption::CopiedThrough(place)) => copied = Some(place),
            }
        }
    }

    async fn copy_after(
        &mut self,
        copied: Option<CopyPlace>,
        rows: &[(u64, CopyRow)],
    ) -> Result<(), Interruption> {
        let name =
            self.broker.node.catalogue(|catalogue| Some(catalogue.topic(self.from.topic).ok()?.name.clone()));
        // Deleting a topic deletes its dead letters.
        let Some(topic_name) = name else { return Ok(()) };
        for &(number, ref row) in rows {
            for offset in
                row.dead.offsets.offsets().filter(|&offset| Some(CopyPlace { number, offset }) > copied)
            {
                if self.destination.with_records {
                    self.open(offset).await?;
                }
                let place = CopyPlace { number, offset };
                while !self.push(place, row, &topic_name) {
                    self.send().await?;
                }
            }
        }
        self.send().await
    }

    async fn open(&mut self, offset: u64) -> Result<(), Refusal> {
        if self.opened.0.contains(&offset) {
            return Ok(());
        }
        let batch = self.replica.read(|_, rows| batch_holding(rows, self.from, offset));
        let Some(batch) = batch.map_err(|fault| Reason::Internal.because(fault.to_string()))? else {
            // An operator has deleted the record.
            self.opened = (offset..offset + 1, Vec::new());
            return Ok(());
        };
        let keep = |originals: &mut Vec<_>, _, record: Record| {
            let own = |bytes: Option<&[u8]>| bytes.map(<[u8]>::to_vec);
            let headers =
                record.headers.iter().map(|header| (header.key.to_owned(), own(header.value))).collect();
            originals.push(Original { key: own(record.key), value: own(record.value), headers });
            ControlFlow::Continue(())
        };
        let route = Route { partition: self.from, coordinator: self.replica.id };
        self.opened = (batch.offsets(), self.broker.fold_records(route, batch, Vec::new(), keep).await?);
        Ok(())
    }

    /// False if the pending batch must be sent first.
    fn push(&mut self, place: CopyPlace, row: &CopyRow, topic_name: &str) -> bool {
        let (partition, offset) = (row.partition.index.to_string(), place.offset.to_string());
        let count = row.dead.delivery_count.to_string();
        let kafkas = [
            ("__dlq.errors.topic", topic_name),
            ("__dlq.errors.partition", &partition),
            ("__dlq.errors.offset", &offset),
            ("__dlq.errors.group", &self.destination.group_name),
            ("__dlq.errors.delivery.count", &count),
            ("__dlq.errors.message", message(row.dead.cause())),
        ]
        .map(|(key, value)| Header { key, value: Some(value.as_bytes()) });

        let (offsets, originals) = &self.opened;
        let blank = Original::default();
        let Original { key, value, headers } =
            originals.get((place.offset - offsets.start) as usize).unwrap_or(&blank);
        let own = headers.iter().map(|(key, value)| Header { key, value: value.as_deref() });
        let reason =
            row.dead.reason.iter().map(|reason| Header { key: REASON, value: Some(reason.as_bytes()) });
        let added: Vec<_> = kafkas.into_iter().chain(reason).collect();
        let (key, value, headers) =
            (key.as_deref(), value.as_deref(), own.chain(added.clone()).collect::<Vec<_>>());

        let max_bytes = self.destination.max_batch_bytes;
        if let Some((builder, _, last)) = &mut self.pending {
            let fits = builder.try_push(key, value, &headers, max_bytes.min(TARGET_BATCH_BYTES));
            *last = if fits { place } else { *last };
            return fits;
        }
        let mut builder = Builder::new(self.timestamp);
        // As in Kafka, a record that is too large for the topic leaves only its headers there.
        let pushed = builder.try_push(key, value, &headers, max_bytes)
            || builder.try_push(None, None, &added, usize::MAX);
        self.pending = Some((builder, place, place));
        pushed
    }

    async fn send(&mut self) -> Result<(), Interruption> {
        let Some((builder, first, last)) = self.pending.take() else { return Ok(()) };
        self.broker.check_room(self.to)?;
        let (records, data) = (builder.records(), builder.finish());
        let append = Append {
            partition: self.to.partition,
            records,
            bytes: data.len() as u32,
            max_timestamp: self.timestamp,
            sequence: None,
            latest_due_ms: None,
            copy: Some(CopyMark { source: self.from, group: self.destination.group, first, last }),
        };
        let appended =
            async { self.broker.node.submit(self.to.coordinator, append, data).await.outcome().await };
        within(HOLD, appended)
            .await?
            .copied_through
            .map_or(Ok(()), |place| Err(Interruption::CopiedThrough(place)))
    }
}

fn message(cause: Cause) -> &'static str {
    match cause {
        Cause::Rejected => "Offset rejected by client.",
        Cause::Exhausted => "Offset delivery count exceeded the threshold.",
        Cause::Unreadable => "Offset could not be read by client.",
    }
}
