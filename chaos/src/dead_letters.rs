//! A blocking client of `bailee.v1.DeadLetterService`. It never retries.
//!
//! A refusal is an error that holds the [`tonic::Status`].

use std::net::SocketAddr;
use std::ops::Range;
use std::time::SystemTime;

use anyhow::{Context, Result};
use bailee_proto::v1::dead_letter_service_client::DeadLetterServiceClient;
use bailee_proto::v1::selection::Scope;
use bailee_proto::v1::{
    DeadLetterRange, DiscardDeadLettersRequest, ListDeadLettersRequest, RedriveDeadLettersRequest, Selection,
};
use tokio::runtime::{Builder, Runtime};
use tonic::transport::{Channel, Endpoint};

pub use bailee_proto::v1::DeadLetterCause as Cause;

use crate::wait::PATIENCE;

/// Neighbouring records that died together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dead {
    pub topic: String,
    pub partition: i32,
    pub offsets: Range<i64>,
    /// Of their deliveries.
    pub count: i16,
    pub cause: Cause,
    pub died: SystemTime,
}

impl Dead {
    pub fn records(&self) -> u64 {
        self.offsets.end.abs_diff(self.offsets.start)
    }

    fn read(dead: DeadLetterRange) -> Result<Self> {
        let cause = dead.cause();
        let records = dead.records.context("a dead letter has no range")?;
        Ok(Self {
            partition: records.partition().try_into()?,
            offsets: records.first_offset().try_into()?..records.end_offset().try_into()?,
            topic: records.topic,
            count: dead.delivery_count.try_into()?,
            cause,
            died: dead.death_time.context("a dead letter has no time")?.try_into()?,
        })
    }
}

#[derive(Debug)]
pub struct DeadLetters {
    channel: Channel,
    runtime: Runtime,
}

impl DeadLetters {
    pub fn connect(api: SocketAddr) -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let endpoint = Endpoint::from_shared(format!("http://{api}"))?.timeout(PATIENCE);
        Ok(Self { channel: runtime.block_on(endpoint.connect_timeout(PATIENCE).connect())?, runtime })
    }

    /// All of the group's.
    pub fn list(&self, group: &str) -> Result<Vec<Dead>> {
        Ok(self.pages(group, None, 0)?.concat())
    }

    /// Every page of a listing.
    pub fn pages(&self, group: &str, selection: Option<Selection>, page_size: u32) -> Result<Vec<Vec<Dead>>> {
        let mut request =
            ListDeadLettersRequest { group: group.to_owned(), selection, page_size, ..Default::default() };
        let mut pages = Vec::new();
        loop {
            let (page, token) = self.page(request.clone())?;
            pages.push(page);
            if token.is_empty() {
                return Ok(pages);
            }
            request.page_token = token;
        }
    }

    /// One page, and the token of the next.
    pub fn page(&self, request: ListDeadLettersRequest) -> Result<(Vec<Dead>, String)> {
        let page = self.runtime.block_on(self.client().list_dead_letters(request))?.into_inner();
        Ok((page.dead_letters.into_iter().map(Dead::read).collect::<Result<_>>()?, page.next_page_token))
    }

    /// Says how many records there were, as the next two do.
    pub fn redrive_all(&self, group: &str) -> Result<u64> {
        self.redrive(group, Some(Selection { scope: Some(Scope::All(true)) }))
    }

    pub fn redrive(&self, group: &str, selection: Option<Selection>) -> Result<u64> {
        let request = RedriveDeadLettersRequest { group: group.to_owned(), selection };
        Ok(self.runtime.block_on(self.client().redrive_dead_letters(request))?.into_inner().record_count)
    }

    pub fn discard(&self, group: &str, selection: Option<Selection>) -> Result<u64> {
        let request = DiscardDeadLettersRequest { group: group.to_owned(), selection };
        Ok(self.runtime.block_on(self.client().discard_dead_letters(request))?.into_inner().record_count)
    }

    fn client(&self) -> DeadLetterServiceClient<Channel> {
        DeadLetterServiceClient::new(self.channel.clone())
    }
}
