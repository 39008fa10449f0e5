//! The loop that a coordinator's leader runs, the same for every coordinator.
//!
//! Consensus rounds are the cost, so one is under way at a time, and the next takes everything that
//! arrived meanwhile. A quiet queue waits for nothing, and a busy one batches by its own load. Since
//! each round is planned on the applied state, and `apply` chooses the records, the leader never
//! speculates and has nothing to roll back.

mod clock;
mod gathering;
mod group;
mod permits;
mod share;
mod stock;
mod waiters;

use std::collections::VecDeque;
use std::pin::pin;
use std::time::Duration;

use bailee_core::APPLY_VERSION;
use bailee_proto::{
    Command, Envelope, Outcome, Proposal, Round, SlottedBatch, Stamp, Submit, command, question,
};
use bytes::Bytes;
use futures::StreamExt;
use openraft::alias::CommittedLeaderIdOf;
use openraft::raft::WriteOption;
use parking_lot::Mutex;
use prost::Message;
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use self::clock::LockClock;
use self::gathering::Turnout;
use crate::Node;
use crate::node::RETRY;
use crate::raft::Types;
use crate::replica::{Replica, Rules};

/// A round stops taking commands here.
const MAX_ROUND_BYTES: usize = 4 << 20;
/// Forwarders limit their own commands. This bounds the rest, when no round can finish.
const MAX_QUEUED: usize = 200_000;
const LONG_SLEEP: Duration = Duration::from_secs(3600);

/// Dropping it tells the asker to try the next leader.
type Reply = oneshot::Sender<Outcome>;

/// The way into the loop, while there is one.
#[derive(Default)]
pub(crate) struct Inbox(Mutex<Option<mpsc::UnboundedSender<(question::Kind, Reply)>>>);

impl Inbox {
    /// Queues the question at once.
    pub fn ask(&self, question: question::Kind) -> impl Future<Output = Option<Outcome>> + use<> {
        let (reply, outcome) = oneshot::channel();
        if let Some(questions) = &*self.0.lock() {
            drop(questions.send((question, reply)));
        }
        async { outcome.await.ok() }
    }
}

/// A command on its way into a round.
struct Queued {
    submit: Submit,
    reply: Option<Reply>,
}

impl Queued {
    /// One of the leader's own commands.
    fn own(command: impl Into<Command>, reply: Option<Reply>) -> Self {
        Self { submit: own(command), reply }
    }

    fn command(&self) -> Option<&command::Kind> {
        self.submit.envelope.command.kind.as_ref()
    }
}

fn own(command: impl Into<Command>) -> Submit {
    Submit { envelope: Envelope { ticket: None, command: command.into() }, batch: Bytes::new() }
}

/// The moment at which a round is planned.
#[derive(Clone, Copy)]
struct Moment {
    instant: Instant,
    stamp: Stamp,
}

/// What differs between the kinds of coordinator. All of it is policy, held in the leader's memory
/// alone, and a new leader starts it afresh.
trait Duties {
    /// Answers or keeps a question, or turns it into a command.
    fn consider(&mut self, question: question::Kind, reply: Reply, now: Instant) -> Option<Queued>;

    /// Adds the leader's own commands to a round, and says when to be called again at the latest.
    /// All earlier rounds are applied.
    fn plan(&mut self, round: &mut Vec<Queued>, now: Moment) -> Option<Instant>;
}

/// Runs until it is dropped. Raft also refuses a write when it has not heard from a quorum lately,
/// and the term may go on after that.
pub(crate) async fn lead(node: &Node, replica: &Replica, term: u64) {
    loop {
        lead_until_refused(node, replica, term).await;
        tokio::time::sleep(RETRY).await;
    }
}

async fn lead_until_refused(node: &Node, replica: &Replica, term: u64) {
    // From here on, every entry of an earlier term is either applied or lost for good.
    while replica.confirm_lead().await.is_none() {
        tokio::time::sleep(RETRY).await;
    }
    let (sender, questions) = mpsc::unbounded_channel();
    *replica.inbox.0.lock() = Some(sender);
    node.peers.announce_lead(replica.id, term);
    tracing::debug!(coordinator = %replica.id, term, "leading");

    let leader = Leader { node, replica, term, questions };
    match &replica.rules {
        Rules::Share(state) => leader.run(share::ShareDuties::new(state.clone())).await,
        Rules::Group(state) => tokio::select! {
            () = leader.run(group::GroupDuties::new(node, state.clone())) => {}
            () = group::chores(node, replica) => {}
        },
    }
}

struct Leader<'a> {
    node: &'a Node,
    replica: &'a Replica,
    term: u64,
    questions: mpsc::UnboundedReceiver<(question::Kind, Reply)>,
}

impl Leader<'_> {
    async fn run(mut self, mut duties: impl Duties) {
        let mut clock =
            LockClock::resume(self.replica.state.lock().coordinator.now().lock_ms, Instant::now());
        let mut queue = VecDeque::new();
        let mut alarm = pin!(tokio::time::sleep(LONG_SLEEP));
        loop {
            let instant = Instant::now();
            while let Ok(asked) = self.questions.try_recv() {
                admit(asked, &mut duties, &mut queue, instant);
            }
            let stamp = Stamp { lock_ms: clock.read(instant), wall_ms: self.node.host.wall_ms() };
            let mut round = take_round(&mut queue);
            let due = duties.plan(&mut round, Moment { instant, stamp }).unwrap_or(instant + LONG_SLEEP);

            if !round.is_empty() {
                clock.stamp(instant);
                let Some(turnout) = self.replicate(round, stamp, &mut duties, &mut queue).await else {
                    return;
                };
                self.gather(turnout, &mut duties, &mut queue).await;
                continue;
            }
            // An early alarm costs less than moving it for every round.
            if due < alarm.deadline() || alarm.is_elapsed() {
                alarm.as_mut().reset(due);
            }
            tokio::select! {
                Some(asked) = self.questions.recv() => admit(asked, &mut duties, &mut queue, Instant::now()),
                () = &mut alarm => {}
            }
        }
    }

    /// Commits a round, and meanwhile queues what arrives. None if this replica no longer leads.
    async fn replicate(
        &mut self,
        round: Vec<Queued>,
        stamp: Stamp,
        duties: &mut impl Duties,
        queue: &mut VecDeque<Queued>,
    ) -> Option<Turnout> {
        let answered = round.iter().filter(|queued| queued.reply.is_some()).count();
        let batch_bytes = round.iter().map(|queued| queued.submit.batch.len()).sum();
        let (began, mut arrived) = (Instant::now(), 0);
        let mut committed = pin!(commit(self.replica, self.term, stamp, round));
        loop {
            tokio::select! {
                biased;
                still_leading = &mut committed => {
                    return still_leading.then(|| Turnout { answered, arrived, batch_bytes, took: began.elapsed() });
                }
                Some(asked) = self.questions.recv() => admit(asked, duties, queue, Instant::now()),
            }
            arrived += 1;
        }
    }

    async fn gather(&mut self, turnout: Turnout, duties: &mut impl Duties, queue: &mut VecDeque<Queued>) {
        let until = Instant::now() + turnout.patience();
        let arrivals = async {
            for _ in 0..turnout.missing() {
                let Some(asked) = self.questions.recv().await else { break };
                let now = Instant::now();
                admit(asked, duties, queue, now);
                // The timer may be a millisecond late.
                if now >= until {
                    break;
                }
            }
        };
        let _ = tokio::time::timeout_at(until, arrivals).await;
    }
}

fn admit(
    (question, reply): (question::Kind, Reply),
    duties: &mut impl Duties,
    queue: &mut VecDeque<Queued>,
    now: Instant,
) {
    match question {
        _ if queue.len() >= MAX_QUEUED => {}
        question::Kind::Submit(submit) => queue.push_back(Queued { submit, reply: Some(reply) }),
        question => queue.extend(duties.consider(question, reply, now)),
    }
}

fn take_round(queue: &mut VecDeque<Queued>) -> Vec<Queued> {
    let mut bytes = 0;
    let fits = |queued: &&Queued| {
        let fits = bytes < MAX_ROUND_BYTES;
        bytes += queued.submit.encoded_len();
        fits
    };
    let count = queue.iter().take_while(fits).count();
    queue.drain(..count).collect()
}

/// Replicates and applies a round, and sends its outcomes. False if Raft refused it or the term ended.
async fn commit(replica: &Replica, term: u64, stamp: Stamp, commands: Vec<Queued>) -> bool {
    let mut round = Round { version: APPLY_VERSION, stamp, envelopes: Vec::with_capacity(commands.len()) };
    let (mut batches, mut replies) = (Vec::new(), Vec::with_capacity(commands.len()));
    for (slot, Queued { submit: Submit { envelope, batch }, reply }) in (0..).zip(commands) {
        if let Some(command::Kind::Append(append)) = &envelope.command.kind {
            batches.push(SlottedBatch { partition: append.partition, slot, data: batch });
        }
        round.envelopes.push(envelope);
        replies.push(reply);
    }
    let proposal = Proposal { round: round.encode_to_vec().into(), batches };
    let in_this_term = WriteOption::expect_leader(CommittedLeaderIdOf::<Types>::new(term));
    let Ok(mut results) = replica.raft.client_write_many([proposal], in_this_term).await else {
        return false;
    };
    let Some(Ok(Ok(written))) = results.next().await else { return false };
    for (reply, outcome) in replies.into_iter().zip(written.response) {
        if let Some(reply) = reply {
            drop(reply.send(outcome));
        }
    }
    true
}
