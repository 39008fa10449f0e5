//! What Bailee promises, checked from outside against real processes.

mod admin;
mod bad_input;
mod cli;
mod configuration;
mod dead_letters;
mod failover;
mod native;
mod protocol;
mod queueing;
mod retention;
mod serve;
mod stock;
