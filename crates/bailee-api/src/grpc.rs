//! What the gRPC services have in common: their routes, their broker and their status codes.

use axum::Router;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::middleware::map_request;
use bailee_broker::Broker;
use bailee_proto::v1::DESCRIPTORS;
use bailee_proto::v1::dead_letter_service_server::DeadLetterServiceServer;
use bailee_proto::{Reason, Refusal};
use tonic::service::Routes;
use tonic::{Code, Status};
use tonic_reflection::server::{Builder, Error};

use crate::BrokerSlot;

/// Enough for the largest selection, with the longest topic names.
const MAX_REQUEST_BYTES: usize = 4 << 20;

/// Implements every service.
pub(crate) struct Api(BrokerSlot);

impl Api {
    pub fn broker(&self) -> Result<&Broker, Status> {
        self.0.get().map(AsRef::as_ref).ok_or_else(|| Status::unavailable("the node is starting"))
    }
}

pub(crate) fn routes(broker: BrokerSlot) -> Result<Router, Error> {
    let reflection = || Builder::configure().register_encoded_file_descriptor_set(DESCRIPTORS);
    let dead_letters = DeadLetterServiceServer::new(Api(broker)).max_decoding_message_size(MAX_REQUEST_BYTES);
    let routes = Routes::new(dead_letters)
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
    let code = match refusal.reason() {
        Reason::InvalidRequest | Reason::InvalidGroupName | Reason::InvalidTopicName => Code::InvalidArgument,
        Reason::UnknownGroup
        | Reason::UnknownTopicId
        | Reason::UnknownTopicOrPartition
        | Reason::NotSubscribed => Code::NotFound,
        Reason::TimedOut | Reason::Moved => Code::Unavailable,
        Reason::LimitReached | Reason::DiskFull => Code::ResourceExhausted,
        _ => Code::Internal,
    };
    Status::new(code, refusal.message)
}
