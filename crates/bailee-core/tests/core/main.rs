//! Tests of the coordinators' rules, through the public API and over rows in memory.
//!
//! - `stories` runs the scripts in `scripts/`, one behaviour each.
//! - `model` compares the share machine with a naive model, and checks the design's promises.
//! - `waiting` does the same for backoff, delays, order by key, pauses and redrives.
//! - `assignor` and `search` hold the simple assignor and the index's searches against their definitions.
//! - `replay` shows that a checkpoint and the rest of the log equal the whole log.
//!
//! A random test that fails names its seed. `SEED=n` runs that one alone, and `SEEDS=n` runs more.

mod assignor;
mod commands;
mod delivery;
mod invariants;
mod memory;
mod model;
mod replay;
mod replica;
mod search;
mod seeds;
mod stories;
mod waiting;
