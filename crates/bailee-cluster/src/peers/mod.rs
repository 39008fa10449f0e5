//! The other nodes: one link to each, whether each is alive, and who leads what.
//!
//! Liveness is judged per node and not per Raft group. A reset link and a refused reconnect mean
//! that the process is gone, and are acted on at once. Only silence waits for a timer.

pub(crate) mod grpc;
mod health;
mod leaders;
mod link;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::Duration;

use bailee_proto::{Charter, CoordinatorId, Fitness, NodeId, Pulse, ReplicaId, Request, request, response};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, MissedTickBehavior};

use self::health::Contact;
pub(crate) use self::health::Health;
use self::leaders::Leaders;
use self::link::Link;
use crate::Node;

/// One timer sends the pulses and every Raft group's heartbeat, so that they share a packet.
pub(crate) const BEAT: Duration = Duration::from_millis(200);
/// Silence is counted in beats and not in time, so a node that was itself stalled suspects no one.
const BEATS_UNTIL_DOWN: i32 = 4;
/// Extra patience with a peer not yet seen: nodes that are started together come up a little apart.
const BEATS_OF_GRACE: i32 = 10;
/// Of one write to the disk.
const BEATS_UNTIL_STUCK: u32 = 10;
/// A gap between two of this node's own beats that counts as a stall. It must be shorter than the
/// silence after which the others send this node's clients elsewhere.
const STALL: Duration = BEAT.saturating_mul(BEATS_UNTIL_DOWN as u32 - 1);
/// Long enough to read the hang-ups of the clients that left while this node was out of touch.
const AFTER_ABSENCE: Duration = Duration::from_secs(5);

pub(crate) struct Peers {
    pub own: ReplicaId,
    pub leaders: Leaders,
    /// Held by the one snapshot transfer that may send batches from this node.
    pub transfer_turn: tokio::sync::Mutex<()>,
    others: BTreeMap<NodeId, Peer>,
    health: watch::Sender<Health>,
    rhythm: Mutex<Rhythm>,
}

struct Rhythm {
    last_beat: Instant,
    steady_from: Instant,
}

struct Peer {
    link: Mutex<Option<Arc<Link>>>,
    silent_beats: AtomicI32,
}

impl Peers {
    pub fn new(own: ReplicaId, charter: &Charter) -> Self {
        let peer =
            |node| (node, Peer { link: Mutex::default(), silent_beats: AtomicI32::new(-BEATS_OF_GRACE) });
        let others = charter.founders.iter().map(|founder| founder.node()).filter(|&node| node != own.node());
        Self {
            own,
            leaders: Leaders::new(charter),
            transfer_turn: tokio::sync::Mutex::default(),
            others: others.map(peer).collect(),
            health: watch::Sender::new(Health::new(own, &charter.founders)),
            rhythm: Mutex::new(Rhythm { last_beat: Instant::now(), steady_from: Instant::now() }),
        }
    }

    /// Changes wait while this is held.
    pub fn health(&self) -> watch::Ref<'_, Health> {
        self.health.borrow()
    }

    pub fn are_all_up(&self) -> bool {
        let health = self.health();
        self.others.keys().all(|&node| health.is_up(node))
    }

    pub fn watch_health(&self) -> watch::Receiver<Health> {
        self.health.subscribe()
    }

    pub async fn until(&self, holds: impl FnMut(&Health) -> bool) {
        drop(self.watch_health().wait_for(holds).await);
    }

    pub fn was_out_of_touch(&self) -> bool {
        let rhythm = self.rhythm.lock();
        rhythm.last_beat.elapsed() > STALL || Instant::now() < rhythm.steady_from
    }

    /// Changes what this node says of itself.
    pub fn announce(&self, change: impl FnOnce(&mut Pulse)) {
        let changed = self.health.send_if_modified(|health| {
            let mut pulse = Pulse { linked: Vec::new(), ..health.own_pulse() };
            change(&mut pulse);
            health.set_pulse(pulse)
        });
        if changed {
            self.pulse();
        }
    }

    /// Tells every node that this one now leads the coordinator.
    pub fn announce_lead(&self, coordinator: CoordinatorId, term: u64) {
        self.leaders.observe(coordinator, self.own.node(), term);
        self.pulse();
    }

    /// Sends the request now. The answer is None if a link breaks or the peer cannot serve it.
    pub fn call(
        &self,
        to: NodeId,
        coordinator: CoordinatorId,
        request: request::Kind,
    ) -> impl Future<Output = Option<response::Kind>> + use<> {
        self.send(Request { to, coordinator, kind: Some(request), ..Request::default() })
    }

    pub fn send(&self, request: Request) -> impl Future<Output = Option<response::Kind>> + use<> {
        let way = self.health().way_to(request.to);
        self.send_over(way, request)
    }

    fn send_over(
        &self,
        way: Option<NodeId>,
        request: Request,
    ) -> impl Future<Output = Option<response::Kind>> + use<> {
        let response = way.and_then(|way| self.link(way)).map(|link| link.call(request));
        async { response?.await.ok() }
    }

    fn link(&self, node: NodeId) -> Option<Arc<Link>> {
        self.others.get(&node)?.link.lock().clone()
    }

    fn pulse(&self) {
        let pulse = Pulse { claims: self.leaders.claims_of(self.own.node()), ..self.health().own_pulse() };
        for &node in self.others.keys() {
            match self.link(node) {
                Some(link) => link.send(pulse.clone()),
                None => drop(self.call(node, CoordinatorId::GROUP, request::Kind::Pulse(pulse.clone()))),
            }
        }
    }

    fn take_pulse(&self, mut pulse: Pulse) {
        for claim in std::mem::take(&mut pulse.claims) {
            self.leaders.observe(claim.coordinator, pulse.from.node(), claim.term);
        }
        self.health.send_if_modified(|health| health.set_pulse(pulse));
    }

    fn set_contact(&self, node: NodeId, contact: Contact) {
        let had_quorum = self.health().has_quorum();
        if self.health.send_if_modified(|health| health.set_contact(node, contact)) {
            if had_quorum && !self.health().has_quorum() {
                self.rhythm.lock().steady_from = Instant::now() + AFTER_ABSENCE;
            }
            match contact {
                Contact::Up => tracing::info!("node {node} is up"),
                Contact::Unsure => tracing::debug!("lost the link to node {node}"),
                Contact::Down => tracing::warn!("node {node} is down, or out of this node's reach"),
            }
            self.pulse();
        }
    }

    fn heard_from(&self, node: NodeId) {
        self.others[&node].silent_beats.store(0, Ordering::Relaxed);
    }

    fn note_beat(&self) {
        let (mut rhythm, now) = (self.rhythm.lock(), Instant::now());
        if now - std::mem::replace(&mut rhythm.last_beat, now) > STALL {
            rhythm.steady_from = now + AFTER_ABSENCE;
        }
    }

    /// Closing a silent link fails its calls, and a new one is quicker than TCP's own recovery.
    fn count_silence(&self) {
        for (&node, peer) in &self.others {
            if peer.silent_beats.load(Ordering::Relaxed) < BEATS_UNTIL_DOWN {
                peer.silent_beats.fetch_add(1, Ordering::Relaxed);
                continue;
            }
            let link = peer.link.lock().take();
            link.iter().for_each(|link| link.close());
            self.set_contact(node, Contact::Down);
        }
    }
}

/// Dials the nodes with higher ids, and keeps the beat.
pub(crate) async fn keep_links(node: Arc<Node>) {
    let higher = node.peers.others.range(node.id()..).map(|(&peer, _)| peer);
    let dial =
        futures::future::join_all(higher.map(|peer| tokio::spawn(grpc::keep_dialling(node.clone(), peer))));
    tokio::join!(dial, beat(&node), watch_writer(&node));
}

async fn beat(node: &Node) {
    let mut beats = tokio::time::interval(BEAT);
    beats.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        beats.tick().await;
        node.peers.note_beat();
        node.peers.count_silence();
        for replica in node.replicas.values().filter(|replica| replica.raft.is_leader()) {
            // A Raft group that has stopped is reported by its own task.
            drop(replica.raft.trigger().heartbeat().await);
        }
        node.peers.pulse();
    }
}

/// A node whose disk hangs still answers, so it has to say that it should be replaced as leader.
async fn watch_writer(node: &Node) {
    let (mut watched, mut beats) = (None, 0);
    loop {
        tokio::time::sleep(BEAT).await;
        let under_way = node.store.write_under_way();
        beats = if under_way.is_some() && under_way == watched { beats + 1 } else { 0 };
        watched = under_way;
        if beats == BEATS_UNTIL_STUCK {
            tracing::warn!("the disk has not finished a write in {:?}", BEAT * beats);
        }
        node.peers.announce(|pulse| match pulse.fitness() {
            Fitness::Draining => {}
            _ => pulse.set_fitness(if beats >= BEATS_UNTIL_STUCK { Fitness::Stuck } else { Fitness::Fit }),
        });
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    const NODES: [NodeId; 3] = [NodeId { id: 1 }, NodeId { id: 2 }, NodeId { id: 3 }];

    fn linked(own: usize) -> Peers {
        let founders = NODES.map(|node| ReplicaId::new(node, 7));
        let peers = Peers::new(founders[own], &Charter { founders: founders.into(), ..Charter::default() });
        for &node in peers.others.keys() {
            peers.set_contact(node, Contact::Up);
            peers.heard_from(node);
        }
        peers
    }

    #[tokio::test(start_paused = true)]
    async fn a_frozen_node_knows_of_it_as_soon_as_another_can_have_given_it_up() {
        let (frozen, witness) = (linked(0), linked(1));
        // At worst the witness beats just after it last heard of the frozen node.
        witness.count_silence();
        assert!(!frozen.was_out_of_touch());
        while witness.health().is_up(NODES[0]) {
            advance(BEAT).await;
            witness.count_silence();
        }
        assert!(frozen.was_out_of_touch());
        frozen.note_beat();
        assert!(frozen.was_out_of_touch());
    }

    #[tokio::test(start_paused = true)]
    async fn a_node_was_out_of_touch_if_it_lost_the_quorum_however_briefly() {
        let peers = linked(0);
        peers.set_contact(NODES[1], Contact::Down);
        assert!(!peers.was_out_of_touch());
        peers.set_contact(NODES[2], Contact::Unsure);
        peers.set_contact(NODES[2], Contact::Up);
        assert!(peers.was_out_of_touch());
    }
}
