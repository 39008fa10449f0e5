//! What the gRPC services have in common: their routes, their broker and their status codes.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::middleware::map_request;
use bailee_broker::Broker;
use bailee_proto::v1::DESCRIPTORS;
use bailee_proto::v1::cluster_service_server::{self, ClusterServiceServer};
use bailee_proto::v1::dead_letter_service_server::{self, DeadLetterServiceServer};
use bailee_proto::v1::group_service_server::{self, GroupServiceServer};
use bailee_proto::v1::queue_service_server::{self, QueueServiceServer};
use bailee_proto::v1::topic_service_server::{self, TopicServiceServer};
use bailee_proto::{Reason, Refusal};
use tonic::service::Routes;
use tonic::{Code, Response, Status};
use tonic_health::pb::health_server::HealthServer;
use tonic_reflection::server::{Builder, Error};

use crate::BrokerSlot;

/// The other services keep to tonic's 4 MiB, which holds the largest selection.
const MAX_QUEUE_REQUEST_BYTES: usize = 8 << 20;

const MAX_MESSAGE_BYTES: usize = 2048;

pub(crate) const SERVICES: [&str; 5] = [
    cluster_service_server::SERVICE_NAME,
    dead_letter_service_server::SERVICE_NAME,
    group_service_server::SERVICE_NAME,
    queue_service_server::SERVICE_NAME,
    topic_service_server::SERVICE_NAME,
];

pub(crate) type Answer<T> = Result<Response<T>, Status>;

/// Implements every service.
#[derive(Clone)]
pub(crate) struct Api(BrokerSlot);

impl Api {
    pub fn broker(&self) -> Result<&Arc<Broker>, Status> {
        self.0.get().ok_or_else(|| Status::unavailable("the node is starting"))
    }

    /// The broker, once it knows of all that any node had confirmed.
    pub async fn caught_up(&self) -> Result<&Arc<Broker>, Status> {
        let broker = self.broker()?;
        broker.catch_up().await.map(|()| broker).map_err(status)
    }
}

pub(crate) fn host<T>(request: &tonic::Request<T>) -> IpAddr {
    request.remote_addr().map_or(Ipv4Addr::UNSPECIFIED.into(), |address| address.ip())
}

pub(crate) fn routes(broker: BrokerSlot) -> Result<Router, Error> {
    let reflection = || {
        let ours = Builder::configure().register_encoded_file_descriptor_set(DESCRIPTORS);
        ours.register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let api = Api(broker);
    let routes =
        Routes::new(QueueServiceServer::new(api.clone()).max_decoding_message_size(MAX_QUEUE_REQUEST_BYTES))
            .add_service(ClusterServiceServer::new(api.clone()))
            .add_service(DeadLetterServiceServer::new(api.clone()))
            .add_service(GroupServiceServer::new(api.clone()))
            .add_service(TopicServiceServer::new(api.clone()))
            .add_service(HealthServer::new(api))
            .add_service(reflection().build_v1()?)
            // Many tools know only this one.
            .add_service(reflection().build_v1alpha()?);
    Ok(routes.into_axum_router().layer(map_request(only_grpc)))
}

/// tonic answers anything with 200, which would pass a mistyped health check. It would also obey a
/// POST that a web page sends to the operator's own machine, which cannot have this content type.
async fn only_grpc(request: Request) -> Result<Request, StatusCode> {
    let content_type = request.headers().get(CONTENT_TYPE);
    let is_grpc = content_type.is_some_and(|value| value.as_bytes().starts_with(b"application/grpc"));
    if is_grpc { Ok(request) } else { Err(StatusCode::NOT_FOUND) }
}

pub(crate) fn status(refusal: Refusal) -> Status {
    use Reason as R;
    let code = match refusal.reason() {
        R::InvalidRequest
        | R::InvalidSetting
        | R::InvalidGroupName
        | R::InvalidTopicName
        | R::InvalidPartitions
        | R::InvalidReplication
        | R::InvalidTimestamp
        | R::BatchTooLarge => Code::InvalidArgument,
        R::UnknownGroup
        | R::UnknownTopicId
        | R::UnknownTopicOrPartition
        | R::NotSubscribed
        | R::OffsetOutOfRange => Code::NotFound,
        R::TopicExists => Code::AlreadyExists,
        R::GroupNotEmpty
        | R::NotHeld
        | R::UnknownProducer
        | R::StaleProducerEpoch
        | R::OutOfOrderSequence => Code::FailedPrecondition,
        R::FencedSession
        | R::UnknownSession
        | R::WrongSessionEpoch
        | R::UnknownMember
        | R::FencedMemberEpoch => Code::Aborted,
        R::TimedOut | R::Moved => Code::Unavailable,
        R::LimitReached | R::DiskFull | R::GroupFull | R::TooManySessions => Code::ResourceExhausted,
        R::Unsupported => Code::Unimplemented,
        R::Internal | R::OutOfTurn | R::CorruptBatch | R::InvalidBatch | R::UnsupportedCompression => {
            Code::Internal
        }
    };
    // It may quote what the client sent, and travels in a header.
    let mut message = refusal.message;
    message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
    Status::new(code, message)
}
