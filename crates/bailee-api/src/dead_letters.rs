//! `bailee.v1.DeadLetterService`.

use std::time::{Duration, UNIX_EPOCH};

use bailee_broker::{Cursor, RecordRange};
use bailee_proto::v1::dead_letter_service_server::DeadLetterService;
use bailee_proto::v1::{
    DeadLetterCause, DeadLetterRange, DiscardDeadLettersRequest, DiscardDeadLettersResponse,
    GetDeadLetterRequest, GetDeadLetterResponse, ListDeadLettersRequest, ListDeadLettersResponse,
    RedriveDeadLettersRequest, RedriveDeadLettersResponse,
};
use bailee_proto::{Cause, DeadRange};
use tonic::{Request, Response};

use crate::grpc::{Answer, Api, status};
use crate::pages;
use crate::records::{read_filter, read_selection, write_range, write_record};

#[tonic::async_trait]
impl DeadLetterService for Api {
    async fn list_dead_letters(
        &self,
        request: Request<ListDeadLettersRequest>,
    ) -> Answer<ListDeadLettersResponse> {
        let ListDeadLettersRequest { group, selection, page_size, page_token } = request.into_inner();
        let (selection, from) = (read_filter(selection)?, pages::read_cursor(&page_token)?);
        let page = self
            .broker()?
            .list_dead(&group, &selection, &from, pages::limit(page_size))
            .await
            .map_err(status)?;
        Ok(Response::new(ListDeadLettersResponse {
            dead_letters: page.items.into_iter().map(write_letters).collect(),
            next_page_token: pages::write_cursor(page.next),
        }))
    }

    async fn get_dead_letter(&self, request: Request<GetDeadLetterRequest>) -> Answer<GetDeadLetterResponse> {
        let GetDeadLetterRequest { group, topic, partition, offset } = request.into_inner();
        let (letter, record) =
            self.broker()?.read_dead(&group, Cursor { topic, partition, offset }).await.map_err(status)?;
        let (dead_letter, record) = (Some(write_letters(letter)), Some(write_record(record)));
        Ok(Response::new(GetDeadLetterResponse { dead_letter, record }))
    }

    async fn redrive_dead_letters(
        &self,
        request: Request<RedriveDeadLettersRequest>,
    ) -> Answer<RedriveDeadLettersResponse> {
        let RedriveDeadLettersRequest { group, selection } = request.into_inner();
        let selection = read_selection(selection)?;
        let record_count = self.broker()?.redrive_dead(&group, &selection).await.map_err(status)?;
        Ok(Response::new(RedriveDeadLettersResponse { record_count }))
    }

    async fn discard_dead_letters(
        &self,
        request: Request<DiscardDeadLettersRequest>,
    ) -> Answer<DiscardDeadLettersResponse> {
        let DiscardDeadLettersRequest { group, selection } = request.into_inner();
        let selection = read_selection(selection)?;
        let record_count = self.broker()?.discard_dead(&group, &selection).await.map_err(status)?;
        Ok(Response::new(DiscardDeadLettersResponse { record_count }))
    }
}

fn write_letters((records, letters): (RecordRange, DeadRange)) -> DeadLetterRange {
    let cause = match letters.cause() {
        Cause::Rejected => DeadLetterCause::Rejected,
        Cause::Exhausted => DeadLetterCause::Exhausted,
        Cause::Unreadable => DeadLetterCause::Unreadable,
    };
    DeadLetterRange {
        records: Some(write_range(records)),
        delivery_count: letters.delivery_count,
        cause: cause.into(),
        death_time: Some((UNIX_EPOCH + Duration::from_millis(letters.died_wall_ms)).into()),
        reason: letters.reason.unwrap_or_default(),
    }
}
