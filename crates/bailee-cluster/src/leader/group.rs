//! The group coordinator's leader: judges members and nodes, and empties the outbox.
//!
//! When each member was last heard from is known only here, so a steady heartbeat writes nothing,
//! and after an election every member's time starts afresh.

use std::collections::HashMap;
use std::time::Duration;

use bailee_core::GroupMachine;
use bailee_proto::{
    BuryNode, ClearOutbox, Configure, CoordinatorId, Deliver, Delivered, EndSession, Ending, Evict, GroupId,
    Heartbeat, Letter, MemberKey, Missed, NodeId, OutboxKey, Permits, Posted, Refusal, Vanished, question,
};
use prost::Message;
use tokio::time::Instant;

use super::permits::Schedules;
use super::{Duties, Moment, Queued, Reply, own};
use crate::Node;
use crate::node::RETRY;
use crate::raft::Shared;
use crate::replica::Replica;

const SWEEP_INTERVAL: Duration = Duration::from_secs(1);
/// Allowed for the second heartbeat to arrive. A leader that is itself later than this with its
/// verdict may have been deaf, and starts the count again.
const HEARTBEAT_SLACK: Duration = Duration::from_millis(300);
/// A delivery stops taking letters here.
const MAX_DELIVERY_BYTES: usize = 64 << 10;

pub(super) struct GroupDuties {
    state: Shared<GroupMachine>,
    /// Until the first round.
    configure: Option<Configure>,
    heard_at: HashMap<MemberKey, Instant>,
    suspects: HashMap<MemberKey, Suspect>,
    schedules: Schedules<Reply>,
    next_sweep: Instant,
}

/// A member that closed its connections. It is gone if it now misses two heartbeats.
struct Suspect {
    token: u64,
    probation: Duration,
    gone_at: Instant,
    reply: Reply,
}

impl GroupDuties {
    pub fn new(node: &Node, state: Shared<GroupMachine>) -> Self {
        let configure = Configure {
            policy: node.config.group_policy,
            nodes: node.config.seeds.keys().copied().collect(),
            share_coordinators: node.charter.share_coordinators,
        };
        let (heard_at, suspects, schedules) = Default::default();
        Self { state, configure: Some(configure), heard_at, suspects, schedules, next_sweep: Instant::now() }
    }

    fn hear(&mut self, heartbeat: Heartbeat, reply: Reply, now: Instant) -> Option<Queued> {
        let state = self.state.lock();
        let machine = state.coordinator.machine();
        if let Ok((group, _)) = machine.group(&heartbeat.group) {
            let key = MemberKey { group, member: heartbeat.member.clone() };
            if let Some(suspect) = self.suspects.remove(&key) {
                suspect.acquit();
            }
            self.heard_at.insert(key, now);
        }
        let Some(standing) = machine.steady_heartbeat(&heartbeat) else {
            return Some(Queued::own(heartbeat, Some(reply)));
        };
        drop(reply.send(standing.into()));
        None
    }

    fn suspect(&mut self, Vanished { member, token }: Vanished, reply: Reply, now: Instant) {
        let state = self.state.lock();
        let machine = state.coordinator.machine();
        let heartbeat_ms =
            machine.group_by_id(member.group).map_or(0, |group| machine.rules(&group.name).heartbeat_ms);
        let probation = 2 * Duration::from_millis(heartbeat_ms.into()) + HEARTBEAT_SLACK;
        let suspect = Suspect { token, probation, gone_at: now + probation, reply };
        if machine.session(&member).is_none_or(|session| session.token != token) {
            suspect.acquit();
        } else if let Some(earlier) = self.suspects.insert(member, suspect) {
            earlier.acquit();
        }
    }

    fn judge_suspects(&mut self, round: &mut Vec<Queued>, now: Instant) {
        for suspect in self.suspects.values_mut().filter(|suspect| suspect.gone_at + HEARTBEAT_SLACK < now) {
            suspect.gone_at = now + suspect.probation;
        }
        for (member, Suspect { token, reply, .. }) in
            self.suspects.extract_if(|_, suspect| suspect.gone_at <= now)
        {
            round.push(Queued::own(EndSession { member, token, ending: Ending::Gone.into() }, Some(reply)));
        }
    }

    fn sweep(&mut self, round: &mut Vec<Queued>, now: Moment) {
        let state = self.state.lock();
        let machine = state.coordinator.machine();
        self.heard_at.retain(|key, _| machine.is_member(key));
        for (&id, group) in machine.groups() {
            let timeout = Duration::from_millis(machine.rules(&group.name).session_timeout_ms.into());
            for (key, _) in machine.members(id) {
                match self.heard_at.get(key) {
                    Some(&heard) if heard + timeout > now.instant => {}
                    Some(_) => round.push(Queued::own(Evict { member: key.clone() }, None)),
                    None => drop(self.heard_at.insert(key.clone(), now.instant)),
                }
            }
        }
        round.extend(machine.forgettable_sessions(now.stamp.wall_ms).map(|end| Queued::own(end, None)));
    }
}

fn rate_limit(state: &Shared<GroupMachine>, group: GroupId) -> u32 {
    let state = state.lock();
    let machine = state.coordinator.machine();
    machine.group_by_id(group).map_or(0, |group| machine.rules(&group.name).rate_limit)
}

impl Suspect {
    fn acquit(self) {
        drop(self.reply.send(Posted::default().into()));
    }
}

impl Duties for GroupDuties {
    fn consider(&mut self, question: question::Kind, reply: Reply, now: Instant) -> Option<Queued> {
        match question {
            question::Kind::Heartbeat(heartbeat) => return self.hear(heartbeat, reply, now),
            question::Kind::Vanished(vanished) => self.suspect(vanished, reply, now),
            question::Kind::TakePermits(wanted) => self.schedules.ask(wanted, reply, now),
            question::Kind::ReturnPermits(unused) => {
                self.schedules.give_back(unused, rate_limit(&self.state, unused.group));
            }
            _ => {}
        }
        None
    }

    fn plan(&mut self, round: &mut Vec<Queued>, now: Moment) -> Option<Instant> {
        if let Some(configure) = self.configure.take() {
            round.insert(0, Queued::own(configure, None));
        }
        self.judge_suspects(round, now.instant);
        if self.next_sweep <= now.instant {
            self.sweep(round, now);
            self.schedules.forget_idle(now.instant);
            self.next_sweep = now.instant + SWEEP_INTERVAL;
        }
        let answer = |reply: Reply, permits: Permits| drop(reply.send(permits.into()));
        let next_turn = self.schedules.serve(|group| rate_limit(&self.state, group), now.instant, answer);
        self.suspects.values().map(|suspect| suspect.gone_at).chain([self.next_sweep]).chain(next_turn).min()
    }
}

/// The work that waits on other nodes, and so runs beside the loop.
pub(super) async fn chores(node: &Node, replica: &Replica) {
    let receivers = node.share_coordinators();
    tokio::join!(
        futures::future::join_all(receivers.map(|to| carry_letters(node, to))),
        bury_dead_nodes(node, replica)
    );
}

async fn carry_letters(node: &Node, to: CoordinatorId) {
    loop {
        if let Err(refusal) = deliver_next(node, to).await {
            tracing::error!(coordinator = %to, "the outbox was refused: {refusal}");
            tokio::time::sleep(SWEEP_INTERVAL).await;
        }
    }
}

async fn deliver_next(node: &Node, to: CoordinatorId) -> Result<(), Refusal> {
    let next = |catalogue: &GroupMachine| {
        let mut bytes = 0;
        let fits = |letter: &Letter| {
            let fits = bytes < MAX_DELIVERY_BYTES;
            bytes += letter.encoded_len();
            fits
        };
        let letters: Vec<_> = catalogue.outbox().letters(to).take_while(fits).collect();
        Some((letters.last()?.version, letters))
    };
    let (version, letters) = node.catalogue_when(next).await;
    let Delivered { skipped } = node.call(to, Deliver { from: CoordinatorId::GROUP, letters }).await?;
    skipped.iter().for_each(|missed| node.catalogue(|catalogue| log_skipped(catalogue, missed)));
    node.call(CoordinatorId::GROUP, ClearOutbox { through: OutboxKey { to, version } }).await.map(drop)
}

/// Starting at the latest offset is Kafka's default, and surprises nearly everyone once.
fn log_skipped(catalogue: &GroupMachine, &Missed { group, topic, records }: &Missed) {
    if let (Some(group), Ok(topic)) = (catalogue.group_by_id(group), catalogue.topic(topic)) {
        tracing::warn!(
            group = group.name,
            topic = topic.name,
            "a new group skipped {records} records, because its share.auto.offset.reset is latest"
        );
    }
}

async fn bury_dead_nodes(node: &Node, replica: &Replica) {
    // Without a quorum, it may be this node that is cut off.
    let is_dead = |catalogue: &GroupMachine, other: NodeId| {
        let health = node.peers.health();
        health.is_down(other)
            && health.has_quorum()
            && catalogue.is_counted_on(other)
            && catalogue.living_nodes().any(|(heir, _)| heir != other)
    };
    loop {
        let dead = node
            .catalogue_when(|catalogue| {
                node.config.seeds.keys().copied().find(|&other| is_dead(catalogue, other))
            })
            .await;
        // Not forwarded, because this verdict must not outlive the leader that made it.
        if replica.inbox.ask(question::Kind::Submit(own(BuryNode { node: dead }))).await.is_none() {
            tokio::time::sleep(RETRY).await;
        }
    }
}
