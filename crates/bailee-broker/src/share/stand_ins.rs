//! Members that fetch for callers who have no session of their own.
//!
//! Joining takes writes, so a stand-in serves one call after another, and retires only after a quiet
//! while. Ids are used again, since a retired member's session is kept for as long as a lock can last.

use std::collections::{BTreeSet, HashMap};
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bailee_proto::{Reason, Refusal};
use futures::future::join_all;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, sleep};

use super::parcels::{Parcel, put_back};
use super::worker::{EarlierLocks, Enrolment, Worker};
use crate::{Broker, drain};

const MAX_RECORDS: u32 = 10_000;
const MAX_WAIT: Duration = Duration::from_secs(60);
const IDLE: Duration = Duration::from_secs(2);
const LOOK: Duration = Duration::from_millis(250);

/// A group's name, and its topics.
type Post = (String, Vec<String>);

#[derive(Default)]
pub(crate) struct StandIns {
    /// The one that has been idle longest is first.
    idle: Mutex<HashMap<Post, Vec<(Instant, StandIn)>>>,
    has_idle: Notify,
    numbers: Arc<Mutex<BTreeSet<(String, u32)>>>,
}

struct StandIn {
    worker: Worker,
    _number: Number,
}

/// Keeps a stand-in's id from others of its group at this node.
struct Number(Arc<Mutex<BTreeSet<(String, u32)>>>, (String, u32));

impl Drop for Number {
    fn drop(&mut self) {
        self.0.lock().remove(&self.1);
    }
}

impl StandIns {
    fn lowest_free_number(&self, group: &str) -> Number {
        let mut numbers = self.numbers.lock();
        let used = numbers.range((group.to_owned(), 0)..=(group.to_owned(), u32::MAX));
        let free = used.zip(0..).take_while(|((_, used), nth)| used == nth).count() as u32;
        numbers.insert((group.to_owned(), free));
        Number(self.numbers.clone(), (group.to_owned(), free))
    }
}

impl Broker {
    /// Locks up to `records` for the caller, who has their receipts and nothing else.
    pub async fn receive(
        self: &Arc<Self>,
        post: (String, Vec<String>),
        records: u32,
        wait: Duration,
        host: IpAddr,
    ) -> Result<Vec<Parcel>, Refusal> {
        let (broker, (mut reply, answer)) = (self.clone(), oneshot::channel());
        // In a task, so that what is granted as a caller gives up can still be put back.
        tokio::spawn(async move {
            let (records, wait) = (records.clamp(1, MAX_RECORDS), wait.min(MAX_WAIT));
            let parcels = broker.receive_for(post, host, records, wait, &mut reply).await;
            if let Err(Ok(parcels)) = reply.send(parcels) {
                drop(
                    broker.judge(parcels.into_iter().map(|parcel| put_back(parcel.receipt)).collect()).await,
                );
            }
        });
        answer.await.map_err(|_| drain::moved())?
    }

    async fn receive_for<T>(
        self: &Arc<Self>,
        post: Post,
        host: IpAddr,
        records: u32,
        wait: Duration,
        caller: &mut oneshot::Sender<T>,
    ) -> Result<Vec<Parcel>, Refusal> {
        let stand_in = self.stand_in(&post, host).await?;
        let worker = &stand_in.worker;
        let (deadline, gave_up) = (Instant::now() + wait, AtomicBool::new(false));
        let take = async {
            loop {
                // One more fetch after an interruption collects the grant that it may have had.
                let is_last = gave_up.load(Ordering::Relaxed);
                let wait =
                    if is_last { Duration::ZERO } else { deadline.saturating_duration_since(Instant::now()) };
                let parcels = worker.judge_and_take(Vec::new(), records, wait).await?.1.finish().await?;
                if is_last
                    || !parcels.is_empty()
                    || Instant::now() >= deadline
                    || self.drain.moved.is_cancelled()
                {
                    return Ok(parcels);
                }
            }
        };
        let watch_caller = async {
            caller.closed().await;
            gave_up.store(true, Ordering::Relaxed);
            worker.interrupt();
            std::future::pending().await
        };
        let taken = tokio::select! {
            biased;
            taken = take => taken,
            refusal = worker.stay() => Err(refusal),
            never = watch_caller => never,
        };
        let mut parcels = taken.map_err(retriable)?;
        let message = parcels.next_message(records.into()).await;
        parcels.put_back().await;
        self.stand_ins.idle.lock().entry(post).or_default().push((Instant::now(), stand_in));
        self.stand_ins.has_idle.notify_one();
        message
    }

    async fn stand_in(self: &Arc<Self>, post: &Post, host: IpAddr) -> Result<StandIn, Refusal> {
        let idle = self.stand_ins.idle.lock().get_mut(post).and_then(Vec::pop);
        if let Some((_, idle)) = idle.filter(|_| !self.drain.moved.is_cancelled())
            && (!idle.worker.needs_heartbeat() || idle.worker.heartbeat().await.is_ok())
        {
            return Ok(idle);
        }
        let (group, topics) = post.clone();
        let number = self.stand_ins.lowest_free_number(&group);
        let member = format!("receive-{}-{}", self.node.id(), number.1.1);
        let enrolment = Enrolment { group, member, topics, client_id: "Receive calls".into(), host };
        Ok(StandIn {
            worker: Worker::join(self.clone(), enrolment, EarlierLocks::Kept).await?,
            _number: number,
        })
    }

    pub(crate) async fn retire_idle_stand_ins(&self) {
        loop {
            if self.stand_ins.idle.lock().is_empty() {
                self.stand_ins.has_idle.notified().await;
            }
            sleep(LOOK).await;
            let mut retiring = Vec::new();
            self.stand_ins.idle.lock().retain(|_, idle| {
                let old = idle
                    .partition_point(|(since, _)| since.elapsed() >= IDLE || self.drain.moved.is_cancelled());
                retiring.extend(idle.drain(..old).map(|(_, stand_in)| stand_in));
                !idle.is_empty()
            });
            join_all(retiring.into_iter().map(StandIn::retire)).await;
        }
    }
}

impl StandIn {
    /// Its number is free only afterwards.
    async fn retire(self) {
        let Self { worker, _number } = self;
        worker.retire().await;
    }
}

/// The caller has no session to lose, so it need only ask again.
fn retriable(refusal: Refusal) -> Refusal {
    match refusal.reason() {
        Reason::FencedSession => Reason::TimedOut.because(refusal.message),
        _ => refusal,
    }
}
