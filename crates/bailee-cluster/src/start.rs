//! Starting a node: find its cluster, open its store, and set its tasks going.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bailee_proto::{Charter, CoordinatorId, Identity};
use bailee_store::{Folder, FolderError, Store};
use futures::Stream;
use tonic::transport::server::Connected;

use crate::peers::grpc;
use crate::{Config, Connection, Host, Node, founding};

const FOUNDING_POLL: Duration = Duration::from_millis(50);
const STRAY_POLL: Duration = Duration::from_secs(1);

/// Why a node could not start, or cannot go on.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Folder(#[from] FolderError),
    #[error("storage failed: {0}")]
    Storage(#[from] io::Error),
    #[error("coordinator {coordinator} stopped: {cause}")]
    Coordinator { coordinator: CoordinatorId, cause: String },
}

impl Node {
    /// Returns once the node is in a cluster, which for a new one takes every seed. The node serves
    /// for as long as the returned future is polled, and that ends only in an error.
    pub async fn start<C: Connection + Connected + 'static>(
        config: Config,
        mut folder: Folder,
        host: Arc<dyn Host>,
        peer_connections: impl Stream<Item = io::Result<C>> + Send + 'static,
    ) -> Result<(Arc<Self>, impl Future<Output = Error>), Error> {
        let seeds = config.seeds.keys().copied().collect();
        let mut identity = Identity { replica: folder.replica(), seeds, charter: folder.charter() };
        let service = grpc::serve(identity.clone(), peer_connections);

        // Before the store is opened, so that another cluster's folder stays untouched.
        let mut charter = settle(&config, &folder, &host, &identity).await?;
        let store = folder.open_store()?;
        if charter.is_none() {
            tracing::info!("waiting for every node in --peers, to found the cluster");
        }
        let charter = loop {
            if let Some(charter) = charter {
                break charter;
            }
            tokio::time::sleep(FOUNDING_POLL).await;
            charter = settle(&config, &folder, &host, &identity).await?;
        };
        if identity.charter.is_none() {
            folder.join(charter.clone())?;
            identity.charter = Some(charter.clone());
            service.set_identity(identity.clone());
        }

        let opened = Self::open(config, charter, identity.replica, store.clone(), host).await;
        let (node, mut tasks) = opened.map_err(|error| blame_damage(error, &folder, &store))?;
        service.set_node(node.clone());
        let running = node.clone();
        Ok((node, async move {
            let error = loop {
                tokio::select! {
                    error = notice_wrong_cluster(&running, &folder, &identity) => break error,
                    () = running.store.damaged() => break io::Error::other("it is damaged").into(),
                    Some(ended) = tasks.join_next() => match ended {
                        Ok(Ok(())) => {}
                        Ok(Err(error)) => break error,
                        Err(error) => std::panic::resume_unwind(error.into_panic()),
                    },
                }
            };
            blame_damage(error, &folder, &running.store)
        }))
    }
}

/// Damage shows as all kinds of errors. Once it has, the folder must never be used again.
fn blame_damage(error: Error, folder: &Folder, store: &Store) -> Error {
    store.damage().map_or(error, |damage| folder.condemn(&damage).into())
}

async fn settle(
    config: &Config,
    folder: &Folder,
    host: &Arc<dyn Host>,
    identity: &Identity,
) -> Result<Option<Charter>, FolderError> {
    founding::settle(identity, &grpc::survey(host, config).await, config.share_coordinators)
        .map_err(|problem| folder.refuse(problem))
}

/// The peers may start after this node, so it asks again for as long as it has no quorum.
async fn notice_wrong_cluster(node: &Node, folder: &Folder, identity: &Identity) -> Error {
    loop {
        node.peers.until(|health| !health.has_quorum()).await;
        tokio::time::sleep(STRAY_POLL).await;
        if let Err(error) = settle(&node.config, folder, &node.host, identity).await {
            return error.into();
        }
    }
}
