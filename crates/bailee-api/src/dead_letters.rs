//! `bailee.v1.DeadLetterService`.

use std::time::{Duration, UNIX_EPOCH};

use bailee_broker::{DeadCursor, DeadLetters, DeadSelection};
use bailee_proto::Cause;
use bailee_proto::v1::dead_letter_service_server::DeadLetterService;
use bailee_proto::v1::{
    DeadLetterCause, DeadLetterRange, DiscardDeadLettersRequest, DiscardDeadLettersResponse,
    ListDeadLettersRequest, ListDeadLettersResponse, RedriveDeadLettersRequest, RedriveDeadLettersResponse,
};
use tonic::{Request, Response, Status};

use crate::grpc::{Api, status};
use crate::records::{read_selection, write_range};

#[tonic::async_trait]
impl DeadLetterService for Api {
    async fn list_dead_letters(
        &self,
        request: Request<ListDeadLettersRequest>,
    ) -> Result<Response<ListDeadLettersResponse>, Status> {
        let ListDeadLettersRequest { group, selection, page_size, page_token } = request.into_inner();
        let selection = if selection.is_some() { read_selection(selection)? } else { DeadSelection::All };
        let from = read_token(&page_token)
            .ok_or_else(|| Status::invalid_argument("page_token is not the next_page_token of a page"))?;
        let limit = if page_size == 0 { usize::MAX } else { page_size as usize };
        let page = self.broker()?.list_dead(&group, &selection, &from, limit).await.map_err(status)?;
        Ok(Response::new(ListDeadLettersResponse {
            dead_letters: page.letters.into_iter().map(write_letters).collect(),
            next_page_token: page.next.map(write_token).unwrap_or_default(),
        }))
    }

    async fn redrive_dead_letters(
        &self,
        request: Request<RedriveDeadLettersRequest>,
    ) -> Result<Response<RedriveDeadLettersResponse>, Status> {
        let RedriveDeadLettersRequest { group, selection } = request.into_inner();
        let selection = read_selection(selection)?;
        let record_count = self.broker()?.redrive_dead(&group, &selection).await.map_err(status)?;
        Ok(Response::new(RedriveDeadLettersResponse { record_count }))
    }

    async fn discard_dead_letters(
        &self,
        request: Request<DiscardDeadLettersRequest>,
    ) -> Result<Response<DiscardDeadLettersResponse>, Status> {
        let DiscardDeadLettersRequest { group, selection } = request.into_inner();
        let selection = read_selection(selection)?;
        let record_count = self.broker()?.discard_dead(&group, &selection).await.map_err(status)?;
        Ok(Response::new(DiscardDeadLettersResponse { record_count }))
    }
}

fn write_letters(letters: DeadLetters) -> DeadLetterRange {
    let cause = match letters.cause {
        Cause::Rejected => DeadLetterCause::Rejected,
        Cause::Exhausted => DeadLetterCause::Exhausted,
        Cause::Unreadable => DeadLetterCause::Unreadable,
    };
    DeadLetterRange {
        records: Some(write_range(letters.records)),
        delivery_count: letters.delivery_count,
        cause: cause.into(),
        death_time: Some((UNIX_EPOCH + Duration::from_millis(letters.died_wall_ms)).into()),
    }
}

/// No topic's name has a slash.
fn write_token(DeadCursor { topic, partition, offset }: DeadCursor) -> String {
    format!("{topic}/{partition}/{offset}")
}

fn read_token(token: &str) -> Option<DeadCursor> {
    if token.is_empty() {
        return Some(DeadCursor::default());
    }
    let (topic, place) = token.split_once('/')?;
    let (partition, offset) = place.split_once('/')?;
    Some(DeadCursor {
        topic: topic.to_owned(),
        partition: partition.parse().ok()?,
        offset: offset.parse().ok()?,
    })
}
