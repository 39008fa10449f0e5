//! `grpc.health.v1.Health`. Every service is serving just when `/readyz` says so.

use std::time::Duration;

use futures::stream::BoxStream;
use futures::{StreamExt, stream};
use tonic::{Request, Response, Status};
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_server::Health;
use tonic_health::pb::{HealthCheckRequest, HealthCheckResponse};

use crate::grpc::{Answer, Api, SERVICES};

const LOOK: Duration = Duration::from_millis(200);

#[tonic::async_trait]
impl Health for Api {
    type WatchStream = BoxStream<'static, Result<HealthCheckResponse, Status>>;

    async fn check(&self, request: Request<HealthCheckRequest>) -> Answer<HealthCheckResponse> {
        match self.health(&request.get_ref().service) {
            ServingStatus::ServiceUnknown => Err(Status::not_found("there is no such service")),
            status => Ok(Response::new(HealthCheckResponse { status: status.into() })),
        }
    }

    async fn watch(&self, request: Request<HealthCheckRequest>) -> Answer<Self::WatchStream> {
        let start = (self.clone(), request.into_inner().service, None);
        let changes = stream::unfold(start, async |(api, service, last): (Api, String, _)| {
            let mut status = api.health(&service);
            while Some(status) == last {
                tokio::time::sleep(LOOK).await;
                status = api.health(&service);
            }
            Some((Ok(HealthCheckResponse { status: status.into() }), (api, service, Some(status))))
        });
        Ok(Response::new(changes.boxed()))
    }
}

impl Api {
    /// The empty name stands for the whole node.
    fn health(&self, service: &str) -> ServingStatus {
        match self.broker() {
            _ if !service.is_empty() && !SERVICES.contains(&service) => ServingStatus::ServiceUnknown,
            Ok(broker) if broker.node().is_ready() => ServingStatus::Serving,
            _ => ServingStatus::NotServing,
        }
    }
}
