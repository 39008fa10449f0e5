//! Keeps this node listed as alive until it drains, and says when it should take clients.

use std::sync::Arc;

use bailee_core::GroupMachine;
use bailee_proto::{BuryNode, CoordinatorId, Fitness, Refusal, RegisterNode};

use crate::{HOLD, Node};

impl Node {
    /// Hands over this node's clients and leaderships. It goes on voting and forwarding.
    pub async fn begin_drain(&self) -> Result<(), Refusal> {
        self.peers.announce(|pulse| pulse.set_fitness(Fitness::Draining));
        self.call(CoordinatorId::GROUP, BuryNode { node: self.id() }).await?;
        self.catch_up().await
    }

    pub fn is_draining(&self) -> bool {
        self.peers.health().fitness(self.peers.own) == Some(Fitness::Draining)
    }

    /// Resolves when no quorum would be left to take over from this node.
    pub async fn no_heirs(&self) {
        self.peers.until(|health| !health.has_heirs()).await;
    }

    pub fn leads_any(&self) -> bool {
        self.replicas.keys().any(|&coordinator| self.leads(coordinator))
    }
}

pub(crate) async fn keep(node: Arc<Node>) {
    loop {
        // Until it has caught up, the catalogue may list a former run of this node.
        if node.catch_up().await.is_err() {
            continue;
        }
        register(&node).await;
        tracing::info!(address = node.config.advertised.to_string(), "serving");
        node.serving.send_replace(true);
        tokio::select! {
            () = stay_registered(&node) => {}
            () = cut_off(&node) => {}
        }
        tracing::warn!("cut off from the quorum; closing client connections until it is back");
        node.serving.send_replace(false);
    }
}

fn must_register(node: &Node, catalogue: &GroupMachine) -> bool {
    !node.is_draining() && catalogue.node(node.id()) != Some(&registration(node).into())
}

fn registration(node: &Node) -> RegisterNode {
    RegisterNode {
        node: node.id(),
        address: node.config.advertised.clone(),
        internal_address: node.config.internal_advertised.clone(),
        api_address: node.config.api_advertised.clone(),
        internal_api_address: node.config.internal_api_advertised.clone(),
    }
}

async fn register(node: &Node) {
    while node.catalogue(|catalogue| must_register(node, catalogue)) {
        let register = registration(node);
        let registered = async { node.call(CoordinatorId::GROUP, register).await.and(node.catch_up().await) };
        if let Err(refusal) = registered.await {
            tracing::error!("could not register this node: {refusal}");
        }
    }
}

/// The others may take a slow node for dead.
async fn stay_registered(node: &Node) {
    loop {
        node.catalogue_when(|catalogue| must_register(node, catalogue).then_some(())).await;
        register(node).await;
    }
}

/// Resolves once the node has had no quorum for as long as a request is held.
async fn cut_off(node: &Node) {
    let until = |has_quorum| node.peers.until(move |health| health.has_quorum() == has_quorum);
    loop {
        until(false).await;
        if tokio::time::timeout(HOLD, until(true)).await.is_err() {
            return;
        }
    }
}
