//! A `Consume` stream: turns credit into fetches, one at a time, while acknowledgements pass beside them.
//!
//! A reader that stalls blocks the fetch that has records for it, and no other begins. So it costs one
//! grant's batches and two messages, and its records return as their locks expire.

use std::error::Error;
use std::io::ErrorKind;
use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bailee_broker::{Broker, EarlierLocks, Enrolment, Worker};
use bailee_proto::Reason;
use bailee_proto::v1::{AcknowledgeRequest, ConsumeRequest, ConsumeResponse, Subscribe, Subscribed};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Status, Streaming};

use crate::grpc::status;
use crate::receipts::{read_holdings, read_verdicts, write_deliveries, write_refused};

/// Of one fetch, however much credit there is.
const MAX_RECORDS: u64 = 20_000;
/// Few enough for both sides to keep a message's records in the processor's cache.
const MESSAGE_RECORDS: u64 = 1024;
/// Requests whose acknowledgements are under way. Beyond it, the stream is not read.
const MAX_UNANSWERED: usize = 8;
const FETCH_WAIT: Duration = Duration::from_secs(30);
const CANCEL_PATIENCE: Duration = Duration::from_millis(100);

pub(crate) type Responses = ReceiverStream<Result<ConsumeResponse, Status>>;

struct Conversation {
    broker: Arc<Broker>,
    worker: Worker,
    responses: mpsc::Sender<Result<ConsumeResponse, Status>>,
}

enum Ending {
    /// The client sends no more, and has had all that it gave credit for.
    Finished,
    HungUp,
    Failed(Status),
}

impl From<Status> for Ending {
    fn from(status: Status) -> Self {
        Self::Failed(status)
    }
}

pub(crate) async fn open(
    broker: Arc<Broker>,
    host: IpAddr,
    mut requests: Streaming<ConsumeRequest>,
) -> Result<Responses, Status> {
    let mut first = requests.message().await?.unwrap_or_default();
    let Subscribe { group, topics, worker_id, client_id, resume } = first
        .subscribe
        .take()
        .ok_or_else(|| Status::invalid_argument("the first request needs subscribe"))?;
    let earlier =
        resume.map(read_holdings).transpose()?.map_or(EarlierLocks::Offered, EarlierLocks::Recalled);
    let member = if worker_id.is_empty() { uuid::Uuid::new_v4().to_string() } else { worker_id };
    let enrolment = Enrolment { group, member, topics, client_id, host };
    let worker = Worker::join(broker.clone(), enrolment, earlier).await.map_err(status)?;

    let (responses, stream) = mpsc::channel(1);
    tokio::spawn(async move {
        let conversation = Conversation { broker, worker, responses };
        let ending = conversation.hold(first, requests).await.unwrap_or_else(|ending| ending);
        let Conversation { worker, responses, .. } = conversation;
        match ending {
            Ending::Finished => worker.retire().await,
            Ending::HungUp => worker.hang_up(),
            Ending::Failed(status) => {
                drop(worker);
                drop(responses.send(Err(status)).await);
            }
        }
    });
    Ok(ReceiverStream::new(stream))
}

impl Conversation {
    async fn hold(
        &self,
        first: ConsumeRequest,
        mut requests: Streaming<ConsumeRequest>,
    ) -> Result<Ending, Ending> {
        let subscribed = Subscribed {
            worker_id: self.worker.id().to_owned(),
            missing_topics: self.worker.missing_topics(),
        };
        self.send(ConsumeResponse { subscribed: Some(subscribed), ..ConsumeResponse::default() }).await?;

        let (mut credit, mut acknowledge) = (u64::from(first.credit), first.acknowledge);
        let (mut fetch, mut acknowledging) = (FuturesUnordered::new(), FuturesUnordered::new());
        let (mut stay, mut sent_away) = (pin!(self.worker.stay()), pin!(self.worker.sent_away()));
        let (mut is_reading, mut farewell) = (true, None);
        loop {
            if fetch.is_empty() && credit > 0 && farewell.is_none() {
                fetch.push(self.fetch(acknowledge.take(), credit.min(MAX_RECORDS)));
            }
            acknowledging.extend(acknowledge.take().map(|request| self.acknowledge(request)));
            if fetch.is_empty() && acknowledging.is_empty() && !is_reading {
                return Ok(match farewell {
                    Some(status) => Ending::Failed(status),
                    // tonic shows a cancelled call as the end of its requests, and drops the responses only then.
                    None => timeout(CANCEL_PATIENCE, self.responses.closed())
                        .await
                        .map_or(Ending::Finished, |()| Ending::HungUp),
                });
            }
            tokio::select! {
                biased;
                // First, since at a draining node a fetch may never wait.
                refusal = &mut sent_away, if farewell.is_none() => match refusal.reason() {
                    // A fetch under way ends by itself, and its records are still delivered.
                    Reason::Moved => (is_reading, farewell) = (false, Some(status(refusal))),
                    _ => return Err(status(refusal).into()),
                },
                Some(delivered) = fetch.next() => credit -= delivered?,
                Some(answered) = acknowledging.next() => answered?,
                refusal = &mut stay => return Err(status(refusal).into()),
                request = requests.message(), if is_reading && acknowledging.len() < MAX_UNANSWERED => {
                    match request.map_err(broken)? {
                        Some(ConsumeRequest { subscribe: Some(_), .. }) => {
                            return Err(Status::invalid_argument("only the first request may subscribe").into());
                        }
                        Some(request) => {
                            credit = credit.saturating_add(request.credit.into());
                            acknowledge = request.acknowledge;
                        }
                        None => is_reading = false,
                    }
                }
                () = self.responses.closed() => return Ok(Ending::HungUp),
            }
        }
    }

    /// Says how many records it delivered.
    async fn fetch(&self, acknowledge: Option<AcknowledgeRequest>, records: u64) -> Result<u64, Ending> {
        let id = acknowledge.as_ref().map(|request| request.id);
        let verdicts = read_verdicts(acknowledge.unwrap_or_default().acknowledgements)?;
        let (refused, taking) =
            self.worker.judge_and_take(verdicts, records as u32, FETCH_WAIT).await.map_err(status)?;
        let mut response = ConsumeResponse {
            acknowledged: id.map(|id| write_refused(id, refused)),
            ..ConsumeResponse::default()
        };
        if response.acknowledged.is_some() && !taking.is_filled() {
            self.send(std::mem::take(&mut response)).await?;
        }
        let (mut parcels, mut delivered) = (taking.finish().await.map_err(status)?, 0);
        while !parcels.is_empty() || response.acknowledged.is_some() {
            let message = parcels.next_message(MESSAGE_RECORDS).await.map_err(status)?;
            delivered += message.iter().map(|parcel| parcel.records.len() as u64).sum::<u64>();
            response.deliveries = write_deliveries(message);
            self.send(std::mem::take(&mut response)).await?;
        }
        Ok(delivered.min(records))
    }

    async fn acknowledge(
        &self,
        AcknowledgeRequest { acknowledgements, id }: AcknowledgeRequest,
    ) -> Result<(), Ending> {
        let refused = self.broker.judge(read_verdicts(acknowledgements)?).await.map_err(status)?;
        self.send(ConsumeResponse {
            acknowledged: Some(write_refused(id, refused)),
            ..ConsumeResponse::default()
        })
        .await
    }

    async fn send(&self, response: ConsumeResponse) -> Result<(), Ending> {
        self.responses.send(Ok(response)).await.map_err(|_| Ending::HungUp)
    }
}

/// Only a close by the other side hints that the worker has died. A link that timed out does not.
fn broken(status: Status) -> Ending {
    let mut causes = std::iter::successors(status.source(), |&cause| cause.source());
    match causes.find_map(|cause| cause.downcast_ref::<h2::Error>()) {
        Some(error) if error.get_io().is_none_or(|io| io.kind() != ErrorKind::TimedOut) => Ending::HungUp,
        _ => Ending::Failed(status),
    }
}
