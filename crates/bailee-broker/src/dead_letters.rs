//! Listing, reading, redriving and discarding a group's dead letters.
//!
//! Each call becomes many short questions or commands, so none is atomic, and none holds up a
//! coordinator however many dead letters there are.

use std::time::Duration;

use bailee_batch::SharedRecord;
use bailee_cluster::{HOLD, within};
use bailee_proto::{DeadRange, DeadRanges, DeadSettled, ReadDead, Reason, Refusal, SettleDead};
use futures::{StreamExt, stream};
use tokio::time::{Instant, sleep};

use crate::selection::{CONCURRENCY, Span, none_if_unopened};
use crate::{Broker, Cursor, Page, PartitionRef, RecordRange, RecordSelection, TopicRef};

/// Before a discard looks again whether a dead letter has been copied.
const COPY_PATIENCE: Duration = Duration::from_millis(100);

impl Broker {
    pub async fn list_dead(
        &self,
        group: &str,
        selection: &RecordSelection,
        from: &Cursor,
        limit: usize,
    ) -> Result<Page<DeadRange>, Refusal> {
        let read = async |span: Span, limit| {
            let read = ReadDead { window: span.window, offsets: span.offsets.clone().into(), limit };
            let DeadRanges { ranges } =
                self.node.ask(span.coordinator, || read).await.or_else(none_if_unopened)?;
            Ok(ranges.into_iter().map(|dead| (span.range(dead.offsets.offsets()), dead)).collect())
        };
        self.page(group, selection, from, limit, read).await
    }

    pub async fn read_dead(
        &self,
        group: &str,
        Cursor { topic, partition, offset }: Cursor,
    ) -> Result<((RecordRange, DeadRange), SharedRecord), Refusal> {
        let missing = || {
            Reason::OffsetOutOfRange
                .because(format!("group {group:?} has no dead letter at {topic}/{partition}/{offset}"))
        };
        let offsets = offset..offset.checked_add(1).ok_or_else(missing)?;
        let selection =
            RecordSelection::Ranges(vec![RecordRange { topic: topic.clone(), partition, offsets }]);
        let letter = self
            .list_dead(group, &selection, &Cursor::default(), 1)
            .await?
            .items
            .pop()
            .ok_or_else(missing)?;
        let route = self.route_one(PartitionRef { topic: TopicRef::Name(&topic), index: partition }).await?;
        Ok((letter, self.read_pinned(route, offset).await?.ok_or_else(missing)?))
    }

    /// Returns dead letters to this group alone, with a fresh count. Says how many records there
    /// were. After a timeout, some may have been.
    pub async fn redrive_dead(&self, group: &str, selection: &RecordSelection) -> Result<u64, Refusal> {
        self.settle_dead(group, selection, true).await
    }

    /// Forgets dead letters. Says how many records there were. After a timeout, some may have been.
    pub async fn discard_dead(&self, group: &str, selection: &RecordSelection) -> Result<u64, Refusal> {
        self.settle_dead(group, selection, false).await
    }

    async fn settle_dead(
        &self,
        group: &str,
        selection: &RecordSelection,
        redrive: bool,
    ) -> Result<u64, Refusal> {
        let spans = self.spans(group, selection).await?;
        let mut settled =
            stream::iter(spans).map(|span| self.settle_span(span, redrive)).buffer_unordered(CONCURRENCY);
        let (mut records, verb) = (0, if redrive { "redriven" } else { "discarded" });
        while let Some(outcome) = settled.next().await {
            records += outcome.map_err(|refusal| {
                refusal.reason().because(format!("{refusal}; some dead letters may have been {verb}"))
            })?;
        }
        if records > 0 {
            tracing::info!(group, "{records} dead letters were {verb}");
        }
        Ok(records)
    }

    /// Only moves forward, so a record that dies again meanwhile is not redriven twice.
    async fn settle_span(&self, span: Span, redrive: bool) -> Result<u64, Refusal> {
        let Span { window, coordinator, mut offsets, .. } = span;
        let (mut total, mut moved_at) = (0, Instant::now());
        while !offsets.is_empty() {
            let settle = SettleDead { window, offsets: offsets.clone().into(), redrive };
            let DeadSettled { records, resume_at } =
                within(HOLD, self.node.call(coordinator, settle)).await.or_else(none_if_unopened)?;
            total += records;
            if records > 0 {
                moved_at = Instant::now();
            } else if resume_at.is_some() {
                if moved_at.elapsed() > HOLD {
                    return Err(Reason::TimedOut
                        .because("dead letters are waiting to be copied to the dead-letter topic"));
                }
                sleep(COPY_PATIENCE).await;
            }
            offsets.start = resume_at.unwrap_or(offsets.end);
        }
        Ok(total)
    }
}
