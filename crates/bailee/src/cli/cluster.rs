//! `bailee cluster`.

use anyhow::{Result, ensure};
use bailee_client::Admin;
use bailee_client::proto::resource::Kind;
use bailee_client::proto::{Coordinator, Node};
use clap::Subcommand;
use serde_json::{Value, json};

use super::Output;
use super::output::count;
use super::settings::Changes;
use crate::exit::{Exit, UNAVAILABLE};

pub const EXAMPLES: &str = "\
Examples:
  bailee cluster status --server node2:9094
  bailee cluster configure message.max.bytes=4000000";

#[derive(Subcommand)]
pub enum Command {
    /// Show the nodes, the leaders, and how many log entries each replica lacks
    #[command(
        after_help = "It exits with 4 if a coordinator has no leader.\n\nExample:\n  bailee cluster status --json"
    )]
    Status,
    /// Show the broker settings, or change them on every node
    #[command(after_help = "Example:\n  bailee cluster configure message.max.bytes=4000000")]
    Configure(Changes),
}

impl Command {
    pub async fn run(self, admin: &Admin, out: Output) -> Result<()> {
        match self {
            Self::Status => status(admin, out).await,
            Self::Configure(changes) => changes.apply(admin, Kind::Cluster(()), out).await,
        }
    }
}

async fn status(admin: &Admin, out: Output) -> Result<()> {
    let (listing, coordinators) = tokio::try_join!(admin.nodes(), admin.coordinators())?;
    let leaderless = coordinators.iter().filter(|coordinator| coordinator.leader.is_none()).count();
    let state = match leaderless {
        0 if listing.nodes.iter().all(|node| node.up) => "healthy",
        0 => "degraded",
        _ => "unavailable",
    };
    let node = |node: &Node| {
        let replicas = coordinators.iter().flat_map(|it| &it.replicas).filter(|it| it.node_id == node.id);
        let address = |address: &String| Some(address.clone()).filter(|address| !address.is_empty());
        json!({
            "id": node.id,
            "up": node.up,
            "api": address(&node.api_address),
            "kafka": address(&node.kafka_address),
            "leads": coordinators.iter().filter(|it| it.leader == Some(node.id)).count(),
            "greatest_lag": replicas.filter_map(|replica| replica.lag).max(),
        })
    };
    let coordinator = |it: &Coordinator| {
        json!({
            "id": it.id,
            "leader": it.leader,
            "replicas": it.replicas.iter().map(|replica| replica.node_id).collect::<Value>(),
            "lags": it.replicas.iter().map(|replica| replica.lag).collect::<Value>(),
        })
    };
    out.describe(&json!({
        "cluster": listing.cluster_id,
        "state": state,
        "nodes": listing.nodes.iter().map(node).collect::<Value>(),
        "coordinators": coordinators.iter().map(coordinator).collect::<Value>(),
    }))?;
    let problem =
        format!("no leader for {}; start the nodes that are down", count(leaderless as u64, "coordinator"));
    ensure!(leaderless == 0, Exit(UNAVAILABLE, problem));
    Ok(())
}
