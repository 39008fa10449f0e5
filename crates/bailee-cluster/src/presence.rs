//! Keeps this node listed as alive, and says when it should take clients.

use std::sync::Arc;

use bailee_core::GroupMachine;
use bailee_proto::{CoordinatorId, RegisterNode};

use crate::{HOLD, Node, changed};

pub(crate) async fn keep(node: Arc<Node>) {
    loop {
        // Until it has caught up, the catalogue may list a former run of this node.
        if node.catch_up().await.is_err() {
            continue;
        }
        register(&node).await;
        tracing::info!(
            address = format!("{}:{}", node.config.advertised.host, node.config.advertised.port),
            "serving"
        );
        node.serving.send_replace(true);
        tokio::select! {
            () = stay_registered(&node) => {}
            () = cut_off(&node) => {}
        }
        tracing::warn!("cut off from the quorum; closing client connections until it is back");
        node.serving.send_replace(false);
    }
}

fn is_listed(node: &Node, catalogue: &GroupMachine) -> bool {
    catalogue.living_nodes().any(|listed| listed == (node.id(), &node.config.advertised))
}

async fn register(node: &Node) {
    while !node.catalogue(|catalogue| is_listed(node, catalogue)) {
        let register = RegisterNode { node: node.id(), address: node.config.advertised.clone() };
        let registered = async { node.call(CoordinatorId::GROUP, register).await.and(node.catch_up().await) };
        if let Err(refusal) = registered.await {
            tracing::error!("could not register this node: {refusal}");
        }
    }
}

/// The others may take a slow node for dead.
async fn stay_registered(node: &Node) {
    loop {
        node.catalogue_when(|catalogue| (!is_listed(node, catalogue)).then_some(())).await;
        register(node).await;
    }
}

/// Resolves once the node has had no quorum for as long as a request is held.
async fn cut_off(node: &Node) {
    let mut health = node.peers.watch_health();
    let mut until = async |has_quorum| {
        while node.peers.has_quorum() != has_quorum {
            changed(&mut health).await;
        }
    };
    loop {
        until(false).await;
        if tokio::time::timeout(HOLD, until(true)).await.is_err() {
            return;
        }
    }
}
