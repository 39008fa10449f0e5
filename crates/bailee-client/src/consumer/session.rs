//! A consumer's task: one `Consume` stream after another, until it leaves its group.
//!
//! Each new stream says what the consumer has, so that nothing comes twice and nothing stays locked
//! unseen, and repeats the verdicts that were not confirmed.

use std::collections::{BTreeMap, HashSet};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bailee_proto::v1::acknowledgement::{Extend, Outcome};
use bailee_proto::v1::{
    AcknowledgeResponse, ConsumeRequest, ConsumeResponse, Delivery, Holdings, LeaveRequest, Subscribe,
};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Response, Streaming};

use super::books::{Batch, Books, Phase, Run};
use super::lease::Arrivals;
use crate::client::{Link, Pauses, queue};
use crate::{Client, Error, Result};

/// Further verdicts gather meanwhile, so a busy consumer sends few requests.
const MAX_UNANSWERED: usize = 2;
/// A lock is extended when this part of it has passed, which leaves time for a failover.
const EXTEND_AFTER_ONE_IN: u32 = 3;
const NEVER: Duration = Duration::from_secs(24 * 3600);
/// A stream that ends sooner does not show that its node is well.
const STEADY: Duration = Duration::from_secs(1);

pub(super) struct Session {
    client: Client,
    subscribe: Subscribe,
    max_held: u32,
    books: Arc<Books>,
    deliver: mpsc::UnboundedSender<Arrivals>,
    /// With when each is to be extended. Some may have no open record left.
    runs: Vec<(Instant, Arc<Run>)>,
    /// How many were left when they were last tidied.
    tidy_runs: usize,
    next_extension: Instant,
    /// By id, with when each was first sent.
    unanswered: BTreeMap<u64, (coarsetime::Instant, Batch)>,
    last_id: u64,
}

struct Stream {
    requests: mpsc::UnboundedSender<ConsumeRequest>,
    responses: Streaming<ConsumeResponse>,
    missing_topics: Vec<String>,
    /// Its node may send records.
    has_credit: bool,
}

impl Session {
    pub fn new(
        client: Client,
        subscribe: Subscribe,
        max_held: u32,
        books: Arc<Books>,
        deliver: mpsc::UnboundedSender<Arrivals>,
    ) -> Self {
        let (runs, unanswered, next_extension) = (Vec::new(), BTreeMap::new(), Instant::now() + NEVER);
        Self {
            client,
            subscribe,
            max_held,
            books,
            deliver,
            runs,
            tidy_runs: 0,
            next_extension,
            unanswered,
            last_id: 0,
        }
    }

    /// Also returns the topics that do not exist yet.
    pub async fn start(mut self) -> Result<(JoinHandle<Result<()>>, Vec<String>)> {
        let (mut stream, link) = self.open().await?;
        let missing_topics = std::mem::take(&mut stream.missing_topics);
        let task = tokio::spawn(async move {
            let result = self.run(stream, link).await;
            let ending = result.clone().err().unwrap_or(Error::Closed);
            self.books.end(&ending);
            self.unanswered.values().for_each(|(_, batch)| drop(batch.answer.set(Err(ending.clone()))));
            result
        });
        Ok((task, missing_topics))
    }

    async fn run(&mut self, mut stream: Stream, mut link: Arc<Link>) -> Result<()> {
        let mut pauses = Pauses::default();
        loop {
            let began = Instant::now();
            match self.converse(stream).await {
                Err(Error::Unavailable(cause)) => self.client.give_up(&link, &cause).await,
                result => result?,
            }
            if began.elapsed() >= STEADY {
                pauses = Pauses::default();
            }
            (stream, link) = loop {
                pauses.next().await;
                if self.is_done() {
                    return self.leave().await;
                }
                match self.open().await {
                    Err(error @ (Error::Unavailable(_) | Error::LimitReached(_)))
                        if !self.wants_to_leave() =>
                    {
                        tracing::warn!("still trying to rejoin group {:?}: {error}", self.subscribe.group);
                    }
                    opened => break opened?,
                }
            };
        }
    }

    async fn open(&mut self) -> Result<(Stream, Arc<Link>)> {
        let credit = {
            let mut entries = self.books.lock();
            // The new stream's first credit covers them.
            entries.unsent.iter_mut().for_each(|batch| batch.credit = 0);
            if entries.phase == Phase::Taking { self.max_held.saturating_sub(entries.open) } else { 0 }
        };
        let subscribe = Some(Subscribe { resume: Some(self.holdings()), ..self.subscribe.clone() });
        let consume = |channel| {
            let (requests, outbound) = mpsc::unbounded_channel();
            drop(requests.send(ConsumeRequest { subscribe: subscribe.clone(), credit, acknowledge: None }));
            async move {
                let mut responses =
                    queue(channel).consume(UnboundedReceiverStream::new(outbound)).await?.into_inner();
                let subscribed = responses.message().await?.and_then(|first| first.subscribed);
                let missing_topics = subscribed.map(|it| it.missing_topics).unwrap_or_default();
                Ok(Response::new(Stream { requests, responses, missing_topics, has_credit: credit > 0 }))
            }
        };
        let (mut stream, link) =
            self.client.call_until(Instant::now() + self.client.timeout, consume).await?;
        stream.has_credit |= self.books.lock().phase == Phase::Taking;
        for (_, batch) in self.unanswered.values() {
            stream.send(batch, 0);
        }
        Ok((stream, link))
    }

    /// Returns when the consumer is done, or needs a stream without credit.
    async fn converse(&mut self, mut stream: Stream) -> Result<()> {
        let books = self.books.clone();
        let mut extension = pin!(sleep_until(self.next_extension));
        loop {
            let is_taking = self.send_verdicts(&stream);
            // Credit cannot be taken back, and what it brought would be put back only to come again.
            if !is_taking && (self.is_done() || (stream.has_credit && !self.wants_to_leave())) {
                return Ok(());
            }
            if extension.deadline() != self.next_extension {
                extension.as_mut().reset(self.next_extension);
            }
            tokio::select! {
                biased;
                () = &mut extension => self.extend_locks(),
                () = books.news.notified() => {}
                response = stream.responses.message() => {
                    let ended = || Error::Unavailable("the node ended the stream".into());
                    let ConsumeResponse { deliveries, acknowledged, .. } = response?.ok_or_else(ended)?;
                    acknowledged.into_iter().for_each(|answer| self.note_answer(answer));
                    // Otherwise the next stream, or leaving, puts them back.
                    if books.lock().phase == Phase::Taking {
                        self.hand_on(deliveries);
                    }
                }
            }
        }
    }

    /// Says whether the consumer still takes records.
    fn send_verdicts(&mut self, stream: &Stream) -> bool {
        let mut entries = self.books.lock();
        let is_taking = entries.phase == Phase::Taking;
        while self.unanswered.len() < MAX_UNANSWERED
            && let Some(mut batch) = entries.unsent.pop_front()
        {
            self.last_id += 1;
            batch.request.id = self.last_id;
            stream.send(&batch, if is_taking { batch.credit } else { 0 });
            self.unanswered.insert(self.last_id, (coarsetime::Instant::now(), batch));
        }
        is_taking
    }

    fn note_answer(&mut self, AcknowledgeResponse { id, refused }: AcknowledgeResponse) {
        let Some((sent, batch)) = self.unanswered.remove(&id) else { return };
        let all =
            batch.request.acknowledgements.iter().map(|it| matches!(it.outcome, Some(Outcome::Extend(_))));
        let all: Vec<_> = all.zip(&batch.runs).collect();
        for refusal in &refused {
            let Some(&(is_extension, run)) = all.get(refusal.index as usize) else { continue };
            // An extension may have crossed with the record's verdict.
            if let Some(offset) = refusal.offsets.iter().find(|&&offset| !is_extension || run.is_open(offset))
            {
                run.is_lost.fetch_or(is_extension, Ordering::Relaxed);
                let what = if is_extension { "extended" } else { "settled" };
                tracing::warn!(
                    "{}/{}/{offset} could not be {what}: {}",
                    run.topic,
                    run.partition,
                    refusal.message
                );
            }
        }
        all.iter().filter(|(is_extension, _)| *is_extension).for_each(|(_, run)| run.note_extended(sent));
        drop(batch.answer.set(Ok(refused)));
    }

    fn hand_on(&mut self, deliveries: Vec<Delivery>) {
        let now = Instant::now();
        for mut delivery in deliveries {
            let run = Arc::new(Run::new(&mut delivery));
            self.books.lock().open += delivery.records.len() as u32;
            let due = now + run.lock / EXTEND_AFTER_ONE_IN;
            self.next_extension = self.next_extension.min(due);
            self.runs.push((due, run.clone()));
            // If the consumer has stopped, dropping them puts them back.
            drop(self.deliver.send(Arrivals::new(delivery.records, run, self.books.clone())));
        }
        if self.runs.len() > 2 * self.tidy_runs {
            self.tidy();
        }
    }

    fn tidy(&mut self) {
        self.runs.retain(|(_, run)| run.has_open());
        self.tidy_runs = self.runs.len();
    }

    /// Takes those that are nearly due along, so that this is seldom needed.
    fn extend_locks(&mut self) {
        self.tidy();
        let (now, mut entries) = (Instant::now(), self.books.lock());
        self.next_extension = now + NEVER;
        for (due, run) in self.runs.iter_mut().filter(|(_, run)| !run.is_lost.load(Ordering::Relaxed)) {
            let interval = run.lock / EXTEND_AFTER_ONE_IN;
            if *due <= now + interval / 2 {
                // Another worker may be quicker to start on them.
                entries.put_back_rest(run);
                // The same duration, whatever the group's has become.
                let extend = Extend { duration: run.lock.try_into().ok() };
                for offset in run.open_offsets() {
                    entries.add(run, offset, Outcome::Extend(extend));
                }
                *due = now + interval;
            }
            self.next_extension = self.next_extension.min(*due);
        }
    }

    fn holdings(&self) -> Holdings {
        let entries = self.books.lock();
        let batches = self.unanswered.values().map(|(_, batch)| batch).chain(&entries.unsent);
        let open = self.runs.iter().map(|(_, run)| run).filter(|run| run.has_open());
        let runs = batches.flat_map(|batch| &batch.runs).chain(open);
        Holdings {
            receipts: runs.map(|run| run.receipt.clone()).collect::<HashSet<_>>().into_iter().collect(),
        }
    }

    fn wants_to_leave(&self) -> bool {
        let entries = self.books.lock();
        entries.phase == Phase::Closing || (entries.phase == Phase::Stopping && entries.open == 0)
    }

    fn is_done(&self) -> bool {
        self.wants_to_leave() && self.unanswered.is_empty() && self.books.lock().unsent.is_empty()
    }

    async fn leave(&self) -> Result<()> {
        let Subscribe { group, worker_id, .. } = self.subscribe.clone();
        let request = LeaveRequest { group, worker_id, holdings: Some(self.holdings()) };
        let leave = |channel| {
            let request = request.clone();
            async move { queue(channel).leave(request).await }
        };
        match self.client.call(leave).await {
            Ok(_) | Err(Error::NotFound(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }
}

impl Stream {
    /// If the stream has broken, reading it says so.
    fn send(&self, batch: &Batch, credit: u32) {
        drop(self.requests.send(ConsumeRequest {
            subscribe: None,
            credit,
            acknowledge: Some(batch.request.clone()),
        }));
    }
}
