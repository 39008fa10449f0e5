//! `bailee.v1.ClusterService`.

use bailee_broker::{Broker, CoordinatorStatus, Described, NodeStatus, Resource, Source};
use bailee_proto::v1::cluster_service_server::ClusterService;
use bailee_proto::v1::coordinator::Replica;
use bailee_proto::v1::resource::Kind;
use bailee_proto::v1::{
    self, Coordinator, GetSettingsRequest, ListCoordinatorsRequest, ListCoordinatorsResponse,
    ListNodesRequest, ListNodesResponse, Node, Setting, Settings, UpdateSettingsRequest,
};
use bailee_proto::{Address, NodeId, SettingChange};
use tonic::{Request, Response, Status};

use crate::grpc::{Answer, Api, status};

#[tonic::async_trait]
impl ClusterService for Api {
    async fn list_nodes(&self, _: Request<ListNodesRequest>) -> Answer<ListNodesResponse> {
        let (broker, node) = (self.broker()?, self.broker()?.node());
        Ok(Response::new(ListNodesResponse {
            cluster_id: node.cluster_id().to_owned(),
            node_id: node.id().id,
            serving: node.takes_clients() && !node.is_draining(),
            nodes: broker.nodes().into_iter().map(write_node).collect(),
        }))
    }

    async fn list_coordinators(
        &self,
        _: Request<ListCoordinatorsRequest>,
    ) -> Answer<ListCoordinatorsResponse> {
        let coordinators = self.broker()?.coordinators().await.into_iter().map(write_coordinator).collect();
        Ok(Response::new(ListCoordinatorsResponse { coordinators }))
    }

    async fn get_settings(&self, request: Request<GetSettingsRequest>) -> Answer<Settings> {
        let resource = read_resource(&request.get_ref().resource)?;
        describe(self.caught_up().await?, resource)
    }

    async fn update_settings(&self, request: Request<UpdateSettingsRequest>) -> Answer<Settings> {
        let UpdateSettingsRequest { resource, set, unset } = request.into_inner();
        if let Some(name) = unset.iter().find(|&name| set.contains_key(name)) {
            return Err(Status::invalid_argument(format!("{name:?} is both set and unset")));
        }
        let changes = set.into_iter().map(|(name, value)| SettingChange { name, value: Some(value) });
        let changes = changes.chain(unset.into_iter().map(|name| SettingChange { name, value: None }));
        let (broker, resource) = (self.broker()?, read_resource(&resource)?);
        broker.alter_settings(resource, changes.collect(), false).await.map_err(status)?;
        describe(broker, resource)
    }
}

fn read_resource(resource: &Option<v1::Resource>) -> Result<Resource<'_>, Status> {
    match resource.as_ref().and_then(|resource| resource.kind.as_ref()) {
        Some(Kind::Topic(name)) => Ok(Resource::Topic(name)),
        Some(Kind::Group(name)) => Ok(Resource::Group(name)),
        Some(Kind::Cluster(())) => Ok(Resource::Cluster),
        None => Err(Status::invalid_argument("the resource needs a topic, a group or cluster: {}")),
    }
}

fn describe(broker: &Broker, resource: Resource) -> Answer<Settings> {
    // A node's description has the cluster's settings, and the defaults too.
    let (shown, own) = match resource {
        Resource::Topic(_) => (resource, Source::Topic),
        Resource::Group(_) => (resource, Source::Group),
        Resource::Cluster | Resource::Node => (Resource::Node, Source::Cluster),
    };
    let write = |Described { name, read_only, values }| {
        let value = values.into_iter().next();
        let is_set = value.as_ref().is_some_and(|value| value.source == own);
        Setting { name, value: value.map(|value| value.text), is_set, read_only }
    };
    let mut settings: Vec<_> =
        broker.describe_settings(shown).map_err(status)?.into_iter().map(write).collect();
    settings.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    Ok(Response::new(Settings { settings }))
}

fn write_node(NodeStatus { id, is_up, listing }: NodeStatus) -> Node {
    let write = |address: Option<Address>| address.map(|address| address.to_string()).unwrap_or_default();
    let kafka_address = write(listing.as_ref().map(|listing| listing.address.clone()));
    let listing = listing.unwrap_or_default();
    Node {
        id: id.id,
        up: is_up,
        api_address: write(listing.api_address),
        internal_api_address: write(listing.internal_api_address),
        kafka_address,
    }
}

fn write_coordinator(CoordinatorStatus { id, replicas, replication }: CoordinatorStatus) -> Coordinator {
    let replica = |node: NodeId| {
        // A node that is being rebuilt is there twice, under its old folder and its new.
        let lags = replication.iter().flat_map(|it| &it.lags).filter(|lag| lag.node == node);
        Replica { node_id: node.id, lag: lags.map(|lag| lag.entries).max() }
    };
    Coordinator {
        id: id.id,
        leader: replication.as_ref().map(|it| it.leader.id),
        replicas: replicas.into_iter().map(replica).collect(),
    }
}
