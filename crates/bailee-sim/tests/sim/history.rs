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
    pub confirmed: BTreeMap<Value, Place>,
    pub records: BTreeMap<Place, Fate>,
}

#[derive(Default, Debug, Hash)]
pub struct Fate {
    pub deliveries: Vec<Delivery>,
    /// When each worker first tried to release or reject the record, or died.
    pub given_up: BTreeMap<WorkerId, u64>,
    pub accept_sent: bool,
    pub accept_confirmed_at: Option<u64>,
}

#[derive(Clone, Copy, Debug, Hash)]
pub struct Delivery {
    pub count: u32,
    pub worker: WorkerId,
    pub value: Value,
    pub asked_at: u64,
    pub received_at: u64,
}

/// What the nodes hold at the end.
#[derive(Default, PartialEq, Hash)]
pub struct Stored {
    /// What retention has left.
    pub log: BTreeMap<Place, Value>,
    pub starts: Vec<u64>,
    pub ends: Vec<u64>,
    /// The copies in the dead-letter topic, with the place and count that each names.
    pub dead: Vec<(Place, Value, u32)>,
}

pub fn now_ms() -> u64 {
    turmoil::sim_elapsed().unwrap_or_default().as_millis() as u64
}
