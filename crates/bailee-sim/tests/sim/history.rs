//! What the clients asked and were told. Times are milliseconds of the simulation.

use std::collections::BTreeMap;

/// A partition and an offset.
pub type Place = (u32, u64);
/// Unique to each record.
pub type Value = u64;
/// Unique to each life of each worker.
pub type WorkerId = u32;

#[derive(Default, Hash)]
pub struct History {
    pub sent: BTreeMap<Value, Sent>,
    pub confirmed: BTreeMap<Value, Place>,
    pub records: BTreeMap<Place, Fate>,
    /// Each is sent after the one before has returned.
    pub changes: Vec<Change>,
    /// When a clock was set wrong, and by how much.
    pub clock_errors: Vec<(u64, i64)>,
    /// When the nemesis acted, or a worker died or lost its session.
    pub upsets: Vec<u64>,
}

#[derive(Clone, Copy, Hash)]
pub struct Sent {
    pub at: u64,
    pub key: Option<u8>,
    pub due: Option<u64>,
}

/// The group's settings that hold records back or size its grants.
#[derive(Clone, Copy, PartialEq, Hash)]
pub struct Rules {
    pub backoff_ms: u64,
    pub backoff_max_ms: u64,
    pub delay_ms: u64,
    pub ordered: bool,
    pub paused: bool,
    pub rate_limit: u64,
    pub fair: bool,
}

#[derive(Hash)]
pub struct Change {
    pub rules: Rules,
    pub sent_at: u64,
    pub confirmed_at: Option<u64>,
    /// A read has shown that no other change took effect between this one and then.
    pub intact_until: u64,
}

#[derive(Default, Debug, Hash)]
pub struct Fate {
    pub deliveries: Vec<Delivery>,
    /// When each worker first tried to release or reject the record, or died.
    pub given_up: BTreeMap<WorkerId, u64>,
    pub accept_sent: bool,
    pub accept_confirmed_at: Option<u64>,
    /// When a worker first tried to accept or reject it.
    pub first_verdict_at: Option<u64>,
    /// It has at most one of these two.
    pub redrive: Option<Settling>,
    pub discard: Option<Settling>,
}

impl Fate {
    /// The deliveries before the record's death and after its redrive, each by count. Those that
    /// could be either are in neither.
    pub fn lives(&self) -> [Vec<Delivery>; 2] {
        let mut lives = [Vec::new(), Vec::new()];
        for &delivery in &self.deliveries {
            match self.redrive {
                Some(redrive) if delivery.asked_at > redrive.seen_dead_at => lives[1].push(delivery),
                Some(redrive) if delivery.received_at >= redrive.sent_at => {}
                _ => lives[0].push(delivery),
            }
        }
        lives.iter_mut().for_each(|life| life.sort_by_key(|delivery| delivery.count));
        lives
    }
}

/// An attempt to redrive or discard a dead record.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Settling {
    pub seen_dead_at: u64,
    pub sent_at: u64,
    /// When it came, and how many records it counted.
    pub answer: Option<(u64, u64)>,
}

#[derive(Clone, Copy, Debug, Hash)]
pub struct Delivery {
    pub count: u32,
    pub worker: WorkerId,
    pub value: Value,
    pub asked_at: u64,
    pub received_at: u64,
    /// The worker's birth, or for a first delivery its last fetch that brought any of the partition.
    pub granted_after: u64,
    /// The worker has had to restart its session.
    pub after_restart: bool,
}

/// What the nodes hold at the end.
#[derive(Default, PartialEq, Hash)]
pub struct Stored {
    /// What retention has left.
    pub log: BTreeMap<Place, Value>,
    pub starts: Vec<u64>,
    pub ends: Vec<u64>,
    /// The copies in the dead-letter topic, with the place and count that each names.
    pub dead: Vec<(Place, Option<Value>, u32)>,
    /// The group's own list of dead letters, with their counts.
    pub listed: BTreeMap<Place, u32>,
}

pub fn now_ms() -> u64 {
    turmoil::sim_elapsed().unwrap_or_default().as_millis() as u64
}
