//! All that a run did and saw, one JSON event to a line. The checker reads nothing else.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use anyhow::{Context, Result};
use bailee_rig::NodeId;
use serde::{Deserialize, Serialize};

use crate::faults::Fault;
use crate::features::Feature;

pub const FILE: &str = "history.jsonl";

/// Since the run began, on the one monotonic clock of its process.
pub type Micros = u64;
pub const SECOND: Micros = 1_000_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    pub at: Micros,
    pub fact: Fact,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Fact {
    Setup(Setup),
    Uses(Feature),
    /// Recorded before the value is produced.
    Marked {
        value: String,
        mark: Mark,
    },
    /// A read has shown that no other change took effect between the latest one and this time.
    RulesIntact {
        until: Micros,
    },
    /// Partitions and offsets from a listing of dead letters, which are about to be redriven or discarded.
    SeenDead(Vec<(i32, i64)>),
    /// Recorded before the request leaves. A stock client chooses its own node.
    Invoked {
        id: u64,
        actor: String,
        node: Option<NodeId>,
        call: Call,
    },
    /// Recorded after the answer came. A call that never returns has an unknown outcome.
    Returned {
        id: u64,
        outcome: Outcome,
    },
    /// A stock client gave its application a record, which it may have fetched long before.
    Received {
        actor: String,
        delivery: Delivery,
    },
    /// A stock client or an operator reported an error.
    Complained {
        actor: String,
        reason: String,
    },
    /// Recorded before the actor's connections close. It never acts again.
    Ended {
        actor: String,
    },
    FaultBegan {
        id: u64,
        fault: Fault,
    },
    FaultEnded {
        id: u64,
    },
    /// A node ended, and was not killed.
    Exited {
        node: NodeId,
        clean: bool,
        last_words: String,
    },
    /// Read from the logs when the run is over, like `InstalledSnapshot`.
    Panicked {
        node: NodeId,
        message: String,
    },
    InstalledSnapshot {
        node: NodeId,
    },
    /// A node's data folder was emptied.
    Emptied {
        node: NodeId,
    },
    /// No fault is active, and every node is ready.
    Settled,
    /// No fault is active, and these nodes did not get ready.
    Stuck {
        nodes: Vec<NodeId>,
    },
    Observed(Observation),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Setup {
    pub seed: u64,
    pub nodes: NodeId,
    pub lock: Micros,
    pub delivery_limit: i16,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Call {
    /// One batch. No two batches share a value, but an idempotent producer repeats a batch.
    Produce {
        partition: i32,
        values: Vec<String>,
    },
    Fetch,
    Acknowledge {
        verdict: Verdict,
        partition: i32,
        offsets: Vec<i64>,
    },
    Configure(Rules),
    /// A record has at most one of these two calls.
    Redrive {
        partition: i32,
        offset: i64,
    },
    Discard {
        partition: i32,
        offset: i64,
    },
}

/// What decides when a record may be delivered.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mark {
    pub key: Option<String>,
    pub due: Option<Micros>,
}

/// The group's settings that hold records back or size its grants.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rules {
    pub backoff_ms: u64,
    pub backoff_max_ms: u64,
    pub delay_ms: u64,
    pub ordered: bool,
    pub paused: bool,
    pub rate_limit: u64,
    pub fair: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Verdict {
    Accept,
    Release,
    Reject,
    Renew,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Outcome {
    Stored {
        first_offset: i64,
    },
    Delivered(Vec<Delivery>),
    Acknowledged,
    /// It had no effect, and never will.
    Failed(String),
    /// It may have taken effect, or may yet.
    Unknown(String),
    /// Unknown too: the client stopped waiting.
    GaveUp,
    /// The answer granted records that could not be read from it.
    Garbled(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Delivery {
    pub partition: i32,
    pub offset: i64,
    pub count: i16,
    pub value: String,
}

/// Each partition's values by offset.
pub type Logs = Vec<BTreeMap<i64, String>>;

/// The state of the healed cluster.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Observation {
    pub began: Micros,
    pub letters: Vec<Letter>,
    /// The group's own list of dead letters: each one's partition, offset and count.
    pub listed: Option<Vec<(i32, i64, i16)>>,
    /// The topic as each node serves it.
    pub replicas: BTreeMap<NodeId, Logs>,
    /// The group's lowest unfinished offset in each partition.
    pub starts: Vec<i64>,
    /// What could not be read.
    pub errors: Vec<String>,
}

/// A record of the dead-letter topic.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Letter {
    pub last: Delivery,
    pub cause: String,
}

impl From<&bailee_chaos::record::Delivery> for Delivery {
    fn from(bailee_chaos::record::Delivery { record, count }: &bailee_chaos::record::Delivery) -> Self {
        Self {
            partition: record.partition,
            offset: record.offset,
            count: *count,
            value: record.value.clone(),
        }
    }
}

/// Writes each event at once, so that an interrupted run leaves its history.
pub struct Recorder {
    start: Instant,
    last_id: AtomicU64,
    file: Mutex<File>,
}

impl Recorder {
    pub fn create(path: &Path) -> Result<Self> {
        Ok(Self { start: Instant::now(), last_id: AtomicU64::new(0), file: Mutex::new(File::create(path)?) })
    }

    pub fn now(&self) -> Micros {
        self.start.elapsed().as_micros() as Micros
    }

    pub fn record(&self, fact: Fact) {
        let mut file = self.file.lock().unwrap();
        let line = serde_json::to_string(&Event { at: self.now(), fact }).expect("an event is JSON") + "\n";
        file.write_all(line.as_bytes()).expect("the history is writable");
    }

    /// Records the start of something, and returns the id that its end must carry.
    pub fn begin(&self, fact: impl FnOnce(u64) -> Fact) -> u64 {
        let id = self.last_id.fetch_add(1, Ordering::Relaxed);
        self.record(fact(id));
        id
    }

    pub fn invoke(&self, actor: &str, node: Option<NodeId>, call: Call) -> u64 {
        self.begin(|id| Fact::Invoked { id, actor: actor.to_owned(), node, call })
    }

    pub fn complete(&self, id: u64, outcome: Outcome) {
        self.record(Fact::Returned { id, outcome });
    }
}

/// Leaves out a last line that is still being written.
pub fn read(path: &Path) -> Result<Vec<Event>> {
    let text = fs::read_to_string(path).with_context(|| format!("reading {}", path.display()))?;
    let lines = (1..).zip(text.split_inclusive('\n').filter(|line| line.ends_with('\n')));
    lines
        .map(|(number, line)| {
            serde_json::from_str(line).with_context(|| format!("line {number} of {}", path.display()))
        })
        .collect()
}
