//! The other nodes: one link to each, whether each is alive, and who leads what.
//!
//! Liveness is judged per node and not per Raft group. A reset link and a refused reconnect mean
//! that the process is gone, and are acted on at once. Only silence waits for a timer.

pub(crate) mod grpc;
mod leaders;
mod link;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::Duration;

use bailee_proto::{Charter, CoordinatorId, NodeId, Pulse, ReplicaId, request, response};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, MissedTickBehavior};

use self::leaders::Leaders;
use self::link::Link;
use crate::Node;

/// One timer sends the pulses and every Raft group's heartbeat, so that they share a packet.
pub(crate) const BEAT: Duration = Duration::from_millis(200);
/// Silence is counted in beats and not in time, so a node that was itself stalled suspects no one.
const BEATS_UNTIL_DOWN: i32 = 5;
const BEATS_UNTIL_RELINK: i32 = 25;
/// Extra patience with a peer not yet seen: nodes that are started together come up a little apart.
const BEATS_OF_GRACE: i32 = 10;
/// A gap between two of this node's own beats that counts as a stall.
const STALL: Duration = Duration::from_secs(1);
/// Long enough to read the hang-ups that queued during a stall.
const AFTER_STALL: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Health {
    Up,
    /// No link, but not yet known to be down.
    Unsure,
    Down,
}

pub(crate) struct Peers {
    pub own: ReplicaId,
    pub leaders: Leaders,
    others: BTreeMap<NodeId, Peer>,
    health: watch::Sender<BTreeMap<NodeId, Health>>,
    disk_alarms: Mutex<BTreeMap<NodeId, String>>,
    rhythm: Mutex<Rhythm>,
}

struct Rhythm {
    last_beat: Instant,
    steady_from: Instant,
}

struct Peer {
    replica: ReplicaId,
    link: Mutex<Option<Arc<Link>>>,
    silent_beats: AtomicI32,
}

impl Peers {
    pub fn new(own: ReplicaId, charter: &Charter) -> Self {
        let peer = |&replica: &ReplicaId| {
            (
                replica.node(),
                Peer { replica, link: Mutex::default(), silent_beats: AtomicI32::new(-BEATS_OF_GRACE) },
            )
        };
        let others: BTreeMap<_, _> =
            charter.founders.iter().filter(|&&replica| replica != own).map(peer).collect();
        let health =
            others.keys().map(|&node| (node, Health::Unsure)).chain([(own.node(), Health::Up)]).collect();
        let rhythm = Mutex::new(Rhythm { last_beat: Instant::now(), steady_from: Instant::now() });
        let (leaders, health) = (Leaders::new(charter), watch::Sender::new(health));
        Self { own, leaders, others, health, disk_alarms: Mutex::default(), rhythm }
    }

    pub fn was_stalled(&self) -> bool {
        let rhythm = self.rhythm.lock();
        rhythm.last_beat.elapsed() > STALL || Instant::now() < rhythm.steady_from
    }

    pub fn note_disk_alarm(&self, node: NodeId, alarm: Option<String>) {
        let mut alarms = self.disk_alarms.lock();
        match alarm {
            Some(alarm) => alarms.insert(node, alarm),
            None => alarms.remove(&node),
        };
    }

    pub fn find_disk_alarm(&self, matters: impl Fn(NodeId) -> bool) -> Option<String> {
        self.disk_alarms.lock().iter().find(|&(&node, _)| matters(node)).map(|(_, alarm)| alarm.clone())
    }

    pub fn watch_health(&self) -> watch::Receiver<BTreeMap<NodeId, Health>> {
        self.health.subscribe()
    }

    pub fn is_up(&self, node: NodeId) -> bool {
        self.health.borrow().get(&node) == Some(&Health::Up)
    }

    pub fn is_down(&self, node: NodeId) -> bool {
        self.health.borrow().get(&node) == Some(&Health::Down)
    }

    /// Whether this node and those it reaches are a majority of all nodes.
    pub fn has_quorum(&self) -> bool {
        let health = self.health.borrow();
        health.values().filter(|&&health| health == Health::Up).count() > health.len() / 2
    }

    /// Sends the request now. The answer is None if the link breaks or the peer cannot serve it.
    pub fn call(
        &self,
        node: NodeId,
        coordinator: CoordinatorId,
        request: request::Kind,
    ) -> impl Future<Output = Option<response::Kind>> + use<> {
        let response = self.link(node).map(|link| link.call(coordinator, request));
        async { response?.await.ok() }
    }

    pub fn has_link(&self, node: NodeId) -> bool {
        self.link(node).is_some()
    }

    /// Tells every node that this one now leads the coordinator.
    pub fn announce_lead(&self, coordinator: CoordinatorId, term: u64) {
        self.leaders.observe(coordinator, self.own.node(), term);
        self.pulse();
    }

    fn link(&self, node: NodeId) -> Option<Arc<Link>> {
        self.others.get(&node)?.link.lock().clone()
    }

    fn pulse(&self) {
        let own = self.own.node();
        let pulse = Pulse {
            claims: self.leaders.claims_of(own),
            disk_alarm: self.find_disk_alarm(|node| node == own),
        };
        self.others.keys().filter_map(|&node| self.link(node)).for_each(|link| link.send(pulse.clone()));
    }

    fn set_health(&self, node: NodeId, health: Health) {
        if self.health.send_if_modified(|all| all.insert(node, health) != Some(health)) {
            match health {
                Health::Up => tracing::info!("node {node} is up"),
                Health::Unsure => tracing::debug!("lost the link to node {node}"),
                Health::Down => tracing::warn!("node {node} is down"),
            }
        }
    }

    fn heard_from(&self, node: NodeId) {
        if self.others[&node].silent_beats.swap(0, Ordering::Relaxed) != 0 {
            self.set_health(node, Health::Up);
        }
    }

    fn note_beat(&self) {
        let (mut rhythm, now) = (self.rhythm.lock(), Instant::now());
        if now - std::mem::replace(&mut rhythm.last_beat, now) > STALL {
            rhythm.steady_from = now + AFTER_STALL;
        }
    }

    fn count_silence(&self) {
        for (&node, peer) in &self.others {
            let beats = peer.silent_beats.load(Ordering::Relaxed);
            peer.silent_beats.fetch_add(i32::from(beats < BEATS_UNTIL_RELINK), Ordering::Relaxed);
            if beats >= BEATS_UNTIL_DOWN {
                self.set_health(node, Health::Down);
            }
            if let Some(link) = self.link(node).filter(|_| beats >= BEATS_UNTIL_RELINK) {
                link.close();
            }
        }
    }
}

/// Dials the nodes with higher ids, and keeps the beat.
pub(crate) async fn keep_links(node: Arc<Node>) {
    let higher = node.peers.others.range(node.id()..).map(|(_, peer)| peer.replica);
    let dial =
        futures::future::join_all(higher.map(|peer| tokio::spawn(grpc::keep_dialling(node.clone(), peer))));
    tokio::join!(dial, beat(&node));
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
