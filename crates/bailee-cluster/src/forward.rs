//! The sending half of exactly-once forwarding.
//!
//! Commands for a coordinator are numbered in the order they were submitted, and kept until their
//! outcomes arrive. On any failure the outcome is unknown, so all of them are sent again. The
//! coordinator applies only the next number, and answers a repeat with the first outcome.

use std::collections::VecDeque;
use std::marker::PhantomData;
use std::sync::Arc;

use bailee_proto::{
    Answer, Command, CoordinatorId, Envelope, NodeId, Outcome, Reason, Refusal, ReplicaId, Submit, Ticket,
    Withdrawn, command, outcome,
};
use bytes::Bytes;
use futures::StreamExt;
use futures::stream::FuturesOrdered;
use prost::Message;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};

use crate::node::RETRY;
use crate::{Node, changed};

/// Of the commands that await an outcome from one coordinator. Beyond it, submitting waits.
const MAX_BYTES: usize = 32 << 20;
/// Charged for each command, which also bounds the outcomes that the coordinator keeps for us.
const COMMAND_OVERHEAD_BYTES: usize = 2048;

pub(crate) struct Forwarder {
    room: Arc<Semaphore>,
    commands: mpsc::UnboundedSender<Pending>,
}

/// The forwarder's task.
pub(crate) struct Queue {
    coordinator: CoordinatorId,
    /// Its number and floor are those of the first of `unanswered`.
    first: Ticket,
    unanswered: VecDeque<Pending>,
    submitted: mpsc::UnboundedReceiver<Pending>,
}

struct Pending {
    command: Command,
    batch: Bytes,
    reply: oneshot::Sender<Outcome>,
    _room: Option<OwnedSemaphorePermit>,
}

/// A command that has its place in its coordinator's order.
pub struct Submitted<A>(oneshot::Receiver<Outcome>, PhantomData<fn() -> A>);

impl<A: Answer> Submitted<A> {
    pub async fn outcome(self) -> Result<A, Refusal> {
        A::from_outcome(self.0.await.map_err(|_| Reason::TimedOut.because("the node is stopping"))?)
    }
}

impl Forwarder {
    pub fn new(coordinator: CoordinatorId, sender: ReplicaId, run: u64) -> (Self, Queue) {
        let (commands, submitted) = mpsc::unbounded_channel();
        let first = Ticket { sender, run, number: 0, floor: 0 };
        let queue = Queue { coordinator, first, unanswered: VecDeque::new(), submitted };
        (Self { room: Arc::new(Semaphore::new(MAX_BYTES)), commands }, queue)
    }

    pub async fn submit<A>(&self, command: Command, batch: Bytes) -> Submitted<A> {
        let bytes = (command.encoded_len() + batch.len() + COMMAND_OVERHEAD_BYTES).min(MAX_BYTES);
        let _room = self.room.clone().acquire_many_owned(bytes as u32).await.ok();
        let (reply, outcome) = oneshot::channel();
        // If the queue has ended, the node is stopping, and the dropped reply says so.
        drop(self.commands.send(Pending { command, batch, reply, _room }));
        Submitted(outcome, PhantomData)
    }
}

impl Queue {
    pub async fn run(mut self, node: Arc<Node>) {
        let mut leaders = node.peers.leaders.watch(self.coordinator);
        loop {
            let leader = *leaders.borrow_and_update();
            let send_then_pause = async {
                match leader {
                    Some(leader) => self.send_until_failure(&node, leader.node).await,
                    None => std::future::pending().await,
                }
                tokio::time::sleep(RETRY).await;
            };
            tokio::select! {
                () = send_then_pause => {}
                () = changed(&mut leaders) => {}
            }
        }
    }

    async fn send_until_failure(&mut self, node: &Node, leader: NodeId) {
        let mut outcomes = FuturesOrdered::new();
        loop {
            for (place, pending) in self.unanswered.iter().enumerate().skip(outcomes.len()) {
                let ticket = Ticket { number: self.first.number + place as u64, ..self.first };
                let envelope = Envelope { ticket: Some(ticket), command: pending.still_wanted() };
                let submit = Submit { envelope, batch: pending.batch.clone() };
                outcomes.push_back(node.ask_node(leader, self.coordinator, submit.into()));
            }
            tokio::select! {
                Some(outcome) = outcomes.next() => match outcome.filter(was_in_turn) {
                    Some(outcome) => self.finish_first(outcome),
                    None => return,
                },
                Some(pending) = self.submitted.recv() => self.unanswered.push_back(pending),
                else => return,
            }
        }
    }

    fn finish_first(&mut self, outcome: Outcome) {
        if let Some(pending) = self.unanswered.pop_front() {
            self.first.number += 1;
            self.first.floor = self.first.number;
            drop(pending.reply.send(outcome));
        }
    }
}

impl Pending {
    /// After an outage, what no one waits for any more must not delete newer records, undo a newer
    /// setting, fence a newer session, or take records that no one would receive. If the command
    /// was applied before, a change is ignored.
    fn still_wanted(&self) -> Command {
        let mut command = self.command.clone();
        match &mut command.kind {
            _ if !self.reply.is_closed() => {}
            Some(command::Kind::Append(_) | command::Kind::EndSession(_)) => {}
            Some(command::Kind::Work(work)) => work.acquire = None,
            _ => return Withdrawn {}.into(),
        }
        command
    }
}

fn was_in_turn(outcome: &Outcome) -> bool {
    !matches!(&outcome.kind, Some(outcome::Kind::Refusal(refusal)) if refusal.reason() == Reason::OutOfTurn)
}
