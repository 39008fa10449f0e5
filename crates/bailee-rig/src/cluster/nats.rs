//! NATS with JetStream, a peer in the benchmark.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::Settings;
use super::node::{Node, NodeId, Readiness, Site};
use crate::go;

const MODULE: &str = "github.com/nats-io/nats-server/v2@v2.15.3";

pub(super) fn provision(root: &Path, size: NodeId, jetstream: &Settings) -> Result<Vec<Node>> {
    let program = go::install(MODULE)?.join("nats-server");
    let sites = (1..=size).map(|id| Site::reserve(root, id)).collect::<Result<Vec<_>>>()?;
    let routes: Vec<_> = sites.iter().map(|site| format!("\"nats://{}\"", site.peer)).collect();
    sites
        .into_iter()
        .map(|site| {
            let config = site.data_dir.with_extension("conf");
            fs::write(&config, configuration(&site, &routes, jetstream))?;
            let mut command = Command::new(&program);
            command.arg("--config").arg(config);
            Ok(Node::new(site, command, Readiness::Http("/healthz")))
        })
        .collect()
}

fn configuration(site: &Site, routes: &[String], jetstream: &Settings) -> String {
    let Site { id, client, peer, api, .. } = site;
    let data_dir = site.data_dir.display();
    let jetstream: String = jetstream.iter().map(|(key, value)| format!("{key}: {value}\n")).collect();
    // JetStream refuses to run in a cluster of one.
    let cluster = match routes {
        [_] => String::new(),
        _ => format!("cluster {{ name: rig, listen: \"{peer}\", routes: [{}] }}\n", routes.join(", ")),
    };
    // 8 MB is the largest payload that it allows without a warning.
    format!(
        "server_name: node-{id}\n\
         listen: \"{client}\"\n\
         http: \"{api}\"\n\
         max_payload: 8MB\n\
         jetstream {{\nstore_dir: \"{data_dir}\"\n{jetstream}}}\n\
         {cluster}"
    )
}
