//! What Bailee promises, checked from outside against real processes.

mod bad_input;
mod configuration;
mod failover;
mod protocol;
mod serve;
mod stock;
