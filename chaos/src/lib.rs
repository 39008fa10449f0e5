//! Clients and fixtures for tests that see Bailee only as its users do.
//!
//! [`stock`] runs unmodified Kafka clients; [`wire`] sends single requests, sound or not.

pub mod balancer;
pub mod dead_letters;
pub mod native;
pub mod preload;
pub mod queue;
pub mod record;
pub mod scenario;
pub mod stock;
pub mod wait;
pub mod wire;
