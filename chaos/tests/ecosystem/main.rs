//! What people already run against Kafka, unmodified, on three nodes: its command-line tools, kcat,
//! and the programs in `examples/`.

mod examples;
mod kcat;
mod program;
mod tools;
