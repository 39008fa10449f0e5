//! Sending records. One request is under way at a time, and the next takes all that came meanwhile,
//! so a lone record waits for nothing, a busy producer batches, and order holds through any retry.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use bailee_proto::v1::{CreateProducerRequest, ProduceRequest, ProduceResponse};
use bytes::Bytes;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::{Notify, SetOnce, mpsc};
use tokio::time::Instant;

use crate::client::queue;
use crate::{Client, Error, Record, Result, encoded};

const BATCH_BYTES: usize = 1 << 20;
/// Of batches that wait. Beyond it, sending waits.
const MAX_BATCHES: usize = 16;
/// Counted for each record and header, which also keeps a batch below the limit on records.
const OVERHEAD_BYTES: usize = 32;
/// What a request has room for.
const MAX_RECORD_BYTES: usize = (8 << 20) - MAX_HEADERS * OVERHEAD_BYTES - 4096;
const MAX_HEADERS: usize = 10_000;
const DELIVER_AT: &str = "bailee-deliver-at";

type Outcome = Arc<SetOnce<Result<ProduceResponse>>>;

/// Sends records to one topic: in order, in batches, and each once, however often a node fails.
///
/// Clones share their batches. Records that are queued when the last is dropped are still sent, for
/// as long as the runtime lives.
///
/// ```
/// use bailee_client::{Client, Record};
///
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let node = bailee_rig::Cluster::bailee(1).launch()?;
/// # let client = Client::connect(node.api_addresses()).await?;
/// let producer = client.producer("invoices").await?;
/// let first = producer.send(Record::new("one").key("customer-4")).await?;
/// assert_eq!((first.partition, first.offset), (0, 0));
///
/// // To send many, queue them and wait once.
/// for number in 0..10_000 {
///     producer.enqueue(format!("invoice {number}")).await?;
/// }
/// producer.flush().await?;
/// # assert_eq!(producer.send("last").await?.offset, 10_001);
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Producer {
    shared: Arc<Shared>,
    /// Wakes the sending task, which ends when it closes.
    bell: mpsc::Sender<()>,
}

/// Where a record was stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Position {
    /// Of the producer's topic.
    pub partition: u32,
    /// In that partition.
    pub offset: u64,
}

/// A queued record. Await it for its [`Position`], or drop it: it is sent either way.
#[derive(Debug)]
pub struct Sending {
    outcome: Outcome,
    place: usize,
}

struct Shared {
    queue: Mutex<Queue>,
    has_room: Notify,
}

#[derive(Default)]
struct Queue {
    batches: VecDeque<Batch>,
    latest: Option<Outcome>,
    latest_bytes: usize,
    /// The first since the last flush.
    failure: Option<Error>,
    max_record_bytes: usize,
}

struct Batch {
    encoded: Vec<u8>,
    records: usize,
    /// With the overhead.
    bytes: usize,
    began: Instant,
    outcome: Outcome,
}

struct Sender {
    client: Client,
    topic: String,
    partition: Option<u32>,
    shared: Arc<Shared>,
    /// None after a failure, which may have used it.
    ticket: Option<Bytes>,
}

impl Producer {
    pub(crate) async fn start(client: Client, topic: String, partition: Option<u32>) -> Result<Self> {
        let shared = Arc::new(Shared { queue: Mutex::default(), has_room: Notify::new() });
        let mut sender = Sender { client, topic, partition, shared: shared.clone(), ticket: None };
        sender.ticket = Some(sender.first_ticket(Instant::now() + sender.client.timeout).await?);
        let (bell, rings) = mpsc::channel(1);
        tokio::spawn(sender.run(rings));
        Ok(Self { shared, bell })
    }

    /// Returns once a quorum has the record on disk.
    pub async fn send(&self, record: impl Into<Record>) -> Result<Position> {
        self.enqueue(record).await?.await
    }

    /// Queues the record behind the earlier ones. It waits only while 16 MiB are queued.
    pub async fn enqueue(&self, record: impl Into<Record>) -> Result<Sending> {
        let mut record = record.into();
        loop {
            record = match self.try_enqueue(record)? {
                Ok(sending) => return Ok(sending),
                Err(record) => record,
            };
            let has_room = self.shared.has_room.notified();
            if self.shared.queue.lock().batches.len() >= MAX_BATCHES {
                has_room.await;
            }
        }
    }

    /// Waits for every record that has been queued, and fails if one has failed since the last flush.
    pub async fn flush(&self) -> Result<()> {
        let latest = self.shared.queue.lock().latest.clone();
        if let Some(latest) = latest {
            latest.wait().await;
        }
        self.shared.queue.lock().failure.take().map_or(Ok(()), Err)
    }

    /// The largest [`Record::size`] that the topic took when this producer last asked.
    pub fn max_record_bytes(&self) -> usize {
        self.shared.queue.lock().max_record_bytes
    }

    /// Gives the record back if there is no room. It is checked here, or it would fail its whole batch.
    fn try_enqueue(&self, record: Record) -> Result<Result<Sending, Record>> {
        let (size, headers) = (record.size(), record.0.headers.len());
        let queue = &mut *self.shared.queue.lock();
        if size > queue.max_record_bytes {
            return Err(Error::RecordTooLarge { bytes: size, limit: queue.max_record_bytes });
        }
        if headers > MAX_HEADERS {
            return Err(Error::Invalid(format!("a record has at most {MAX_HEADERS} headers")));
        }
        if record.0.headers.iter().any(|it| it.name == DELIVER_AT && !is_whole_number(&it.value)) {
            return Err(Error::Invalid(format!("a {DELIVER_AT} header is a whole number of milliseconds")));
        }
        let bytes = size + (1 + headers) * OVERHEAD_BYTES;
        if queue.batches.back().is_none_or(|last| last.bytes + bytes > BATCH_BYTES) {
            if queue.batches.len() >= MAX_BATCHES {
                return Ok(Err(record));
            }
            // Room for as much as the last one had spares a busy producer the copies of growing.
            let encoded = Vec::with_capacity(queue.latest_bytes.min(BATCH_BYTES));
            let outcome = queue.latest.insert(Outcome::default()).clone();
            queue.batches.push_back(Batch { encoded, records: 0, bytes: 0, began: Instant::now(), outcome });
            // If it is full, it has been rung.
            let _ = self.bell.try_send(());
        }
        let last = queue.batches.len() - 1;
        let batch = &mut queue.batches[last];
        batch.bytes += bytes;
        (queue.latest_bytes, batch.records) = (batch.bytes, batch.records + 1);
        encoded::push_record(&mut batch.encoded, &record.0);
        Ok(Ok(Sending { outcome: batch.outcome.clone(), place: batch.records - 1 }))
    }
}

fn is_whole_number(text: &[u8]) -> bool {
    str::from_utf8(text).is_ok_and(|text| text.trim().parse::<i64>().is_ok())
}

impl fmt::Debug for Producer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Producer").finish_non_exhaustive()
    }
}

impl IntoFuture for Sending {
    type Output = Result<Position>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let stored = self.outcome.wait().await.as_ref().map_err(Error::clone)?;
            let found = stored.partitions.get(self.place).zip(stored.offsets.get(self.place));
            let position = found.map(|(&partition, &offset)| Position { partition, offset });
            position.ok_or_else(|| Error::Unavailable("the answer leaves the record out".into()))
        })
    }
}

impl Sender {
    async fn run(mut self, mut rings: mpsc::Receiver<()>) {
        let mut last_stored = Instant::now();
        while rings.recv().await.is_some() {
            while let Some(Batch { encoded, began, outcome, .. }) = self.next_batch() {
                // On a slow link a batch may wait for long, while all is well.
                let stored = self.send(encoded.into(), began.max(last_stored) + self.client.timeout).await;
                match &stored {
                    Ok(_) => last_stored = Instant::now(),
                    Err(error) => _ = self.shared.queue.lock().failure.get_or_insert_with(|| error.clone()),
                }
                drop(outcome.set(stored));
            }
        }
    }

    fn next_batch(&self) -> Option<Batch> {
        let batch = self.shared.queue.lock().batches.pop_front();
        self.shared.has_room.notify_waiters();
        batch
    }

    async fn send(&mut self, records: Bytes, deadline: Instant) -> Result<ProduceResponse> {
        let (topic, partition) = (self.topic.clone(), self.partition);
        let mut request = ProduceRequest { topic, partition, ..ProduceRequest::default() };
        loop {
            let is_new = self.ticket.is_none();
            request.ticket = match self.ticket.take() {
                Some(ticket) => ticket,
                None => self.first_ticket(deadline).await?,
            };
            let produce = |channel| encoded::produce(channel, request.clone(), records.clone());
            match self.client.call_until(deadline, produce).await {
                Ok((stored, _)) => {
                    self.ticket = Some(stored.next_ticket.clone());
                    return Ok(stored);
                }
                // The ticket's topic has been deleted, and any earlier attempt with it.
                Err(Error::NotFound(_) | Error::Conflict(_)) if !is_new => {}
                Err(error) => return Err(error),
            }
        }
    }

    async fn first_ticket(&self, deadline: Instant) -> Result<Bytes> {
        let create = |channel| {
            let request = CreateProducerRequest { topic: self.topic.clone() };
            async move { queue(channel).create_producer(request).await }
        };
        let (created, _) = self.client.call_until(deadline, create).await?;
        self.shared.queue.lock().max_record_bytes = MAX_RECORD_BYTES.min(created.max_record_bytes as usize);
        Ok(created.ticket)
    }
}
