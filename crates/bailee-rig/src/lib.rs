//! Drives real processes from outside, for tests and benchmarks.
//!
//! A [`Cluster`] is a set of Bailee or Apache Kafka servers on loopback. Both are the same type,
//! so one scenario can run against either; the benchmark also starts RabbitMQ and NATS. [`java`],
//! [`python`] and [`go`] install stock clients on first use, into a cache outside the checkout, and
//! a [`Process`] talks to them line by line.
//!
//! The rig links no other Bailee crate: it sees only what a user sees.
//!
//! ```no_run
//! use std::time::Duration;
//! use bailee_rig::{Cluster, Process, java};
//!
//! # fn main() -> anyhow::Result<()> {
//! let mut cluster = Cluster::bailee(3).set("num.partitions", 6).launch()?;
//! let classpath = java::kafka_clients()?.compile("clients/java")?;
//! let mut worker = Process::spawn(classpath.command("Worker").arg(cluster.bootstrap()))?;
//! assert_eq!(worker.read_line(Duration::from_secs(30))?, "holding");
//! cluster.kill(2)?;
//! # Ok(())
//! # }
//! ```

mod cache;
mod clients;
mod cluster;
mod command;
mod conda;
mod port;
mod process;
mod usage;
mod wait;

pub use clients::{go, java, python};
pub use cluster::{Builder, Cluster, Node, NodeId, bailee_command, http_status};
pub use command::run;
pub use port::Port;
pub use process::Process;
pub use usage::Usage;
pub use wait::wait_for;
