//! The async client for Bailee's native API.
//!
//! A [`Client`] needs the API port of one node. It learns of the others, and moves to one of them
//! when its own dies, with no record repeated and no acknowledgement lost.
//!
//! ```
//! use bailee_client::{Client, Failure, Job};
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let node = bailee_rig::Cluster::bailee(1).launch()?;
//! # let server = node.api_addresses();
//! # let (sent, mut outbox) = tokio::sync::mpsc::unbounded_channel();
//! # let send_mail = move |to: &str| std::future::ready(sent.send(to.to_owned()));
//! # let shutdown = async { assert_eq!(outbox.recv().await.unwrap(), "ada@example.org") };
//! let client = Client::connect(server).await?; // such as "localhost:9094"
//! client.producer("mail").await?.send("ada@example.org").await?;
//!
//! let worker = client.worker("mailers", ["mail"]).concurrency(16);
//! worker.run_until(shutdown, async move |job: Job| {
//!     let address = job.text().map_err(Failure::reject)?; // to the dead letters
//!     send_mail(address).await?; // any other error is retried, after a growing delay
//!     Ok(())
//! }).await?;
//! # Ok(())
//! # }
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Send records, batched and stored once | [`Producer`] |
//! | Run a handler for each record | [`Worker`] |
//! | Take records and settle them yourself | [`Consumer`] |
//! | Administer topics, groups and dead letters | [`Admin`] |
//!
//! It needs a Tokio runtime that is not blocked, since a task of its own extends the locks. It logs
//! failovers and lost locks through `tracing`.

#![warn(missing_docs)]

mod admin;
mod client;
mod consumer;
mod encoded;
mod error;
mod nodes;
mod producer;
mod record;
mod worker;

pub use admin::Admin;
/// The generated messages, which [`Admin`] takes and returns, and the raw gRPC clients.
pub use bailee_proto::v1 as proto;
pub use client::Client;
pub use consumer::{Consumer, ConsumerBuilder, Job, Lease, Settling};
pub use error::{Error, Result};
pub use producer::{Position, Producer, Sending};
pub use record::Record;
pub use worker::{Failure, Worker};
