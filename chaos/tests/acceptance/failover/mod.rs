//! Nodes die, stop and come back.

mod held_jobs;
mod lifecycle;
mod producers;
mod snapshot;
mod total_outage;

/// Enough partitions to fall on several share coordinators, and so on several leaders.
const SPREAD: i32 = 12;
