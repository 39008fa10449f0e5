//! Stock Kafka clients, installed from their package registries on first use.

pub mod go;
pub mod java;
pub mod python;
