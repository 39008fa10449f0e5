//! Looking at a group's unfinished records, and dropping or replaying them.

use std::collections::HashMap;
use std::time::Duration;

use bailee_cluster::{HOLD, within};
use bailee_proto::{HeldRange, HeldRanges, Purge, Purged, ReadHeld, Reason, Refusal};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use crate::selection::{CONCURRENCY, Span, none_if_unopened};
use crate::{Broker, Cursor, Landmark, Page, PartitionRef, RecordRange, RecordSelection};

/// Neighbouring records under one lock.
pub struct InFlight {
    /// A member's id, or empty if its session has just ended.
    pub holder: String,
    pub delivery_count: u32,
    pub age: Duration,
    pub expires_in: Duration,
}

pub enum ResetTarget {
    Landmark(Landmark),
    Offset(u64),
}

impl Broker {
    pub async fn list_in_flight(
        &self,
        group: &str,
        selection: &RecordSelection,
        from: &Cursor,
        limit: usize,
    ) -> Result<Page<InFlight>, Refusal> {
        let read = async |span: Span, limit| {
            let read = ReadHeld { window: span.window, offsets: span.offsets.clone().into(), limit };
            let HeldRanges { ranges } = self.node.ask(span.coordinator, || read).await?;
            Ok(ranges.into_iter().map(|held| (span.range(held.offsets.offsets()), held)).collect())
        };
        let Page { items, next } = self.page(group, selection, from, limit, read).await?;
        self.catch_up().await?;
        let members: HashMap<_, _> = self.node.catalogue(|catalogue| {
            let sessions = catalogue.group(group).into_iter().flat_map(|(id, _)| catalogue.sessions(id));
            sessions.map(|(key, session)| (session.holder, key.member.clone())).collect()
        });
        let now_ms = self.node.wall_ms();
        let describe = |(records, held): (RecordRange, HeldRange)| {
            let in_flight = InFlight {
                holder: members.get(&held.holder).cloned().unwrap_or_default(),
                delivery_count: held.delivery_count,
                age: Duration::from_millis(now_ms.saturating_sub(held.since_wall_ms)),
                expires_in: Duration::from_millis(held.left_ms),
            };
            (records, in_flight)
        };
        Ok(Page { items: items.into_iter().map(describe).collect(), next })
    }

    /// Drops what waits now, and says how many records that was. After a timeout, some may be gone.
    pub async fn purge(&self, group: &str, selection: &RecordSelection) -> Result<u64, Refusal> {
        let spans = self.whole_partitions(group, selection).await?;
        let ends = self.landmarks(&spans, Landmark::End).await?;
        let purges = stream::iter(spans.into_iter().zip(ends))
            .map(|(span, end)| self.purge_span(span, end.unwrap_or(0)));
        let records =
            purges.buffer_unordered(CONCURRENCY).try_fold(0, async |sum, records| Ok(sum + records)).await?;
        if records > 0 {
            tracing::info!(group, "{records} waiting records were purged");
        }
        Ok(records)
    }

    async fn purge_span(&self, span: Span, end: u64) -> Result<u64, Refusal> {
        let (mut total, mut next) = (0, Some(0));
        while let Some(first) = next {
            let purge = Purge { window: span.window, offsets: (first..end).into() };
            let Purged { records, resume_at } =
                within(HOLD, self.node.call(span.coordinator, purge)).await.or_else(none_if_unopened)?;
            (total, next) = (total + records, resume_at);
        }
        Ok(total)
    }

    /// Says on how many partitions the group was moved.
    pub async fn reset_group(
        &self,
        group: &str,
        selection: &RecordSelection,
        target: ResetTarget,
    ) -> Result<usize, Refusal> {
        let spans = self.whole_partitions(group, selection).await?;
        let ends = self.landmarks(&spans, Landmark::End).await?.into_iter().flatten().collect_vec();
        let offsets = match target {
            ResetTarget::Landmark(landmark) => {
                let found = self.landmarks(&spans, landmark).await?;
                found.into_iter().zip(ends).map(|(found, end)| found.unwrap_or(end)).collect()
            }
            ResetTarget::Offset(offset) => {
                let starts = self.landmarks(&spans, Landmark::Start).await?.into_iter().flatten();
                for ((span, start), end) in spans.iter().zip(starts).zip(ends) {
                    if !(start..=end).contains(&offset) {
                        let (topic, index) = (&span.topic, span.window.partition.index);
                        return Err(Reason::OffsetOutOfRange.because(format!(
                            "partition {index} of topic {topic} starts at {start} and ends at {end}"
                        )));
                    }
                }
                vec![offset; spans.len()]
            }
        };
        let starts =
            spans.iter().map(|span| PartitionRef::from(span.window.partition)).zip(offsets).collect_vec();
        Ok(self.reset_offsets(group, &starts).await?.into_iter().flatten().count())
    }

    async fn whole_partitions(&self, group: &str, selection: &RecordSelection) -> Result<Vec<Span>, Refusal> {
        if matches!(selection, RecordSelection::Ranges(_)) {
            return Err(Reason::InvalidRequest.because("this call takes whole partitions, and no ranges"));
        }
        self.spans(group, selection).await
    }

    async fn landmarks(&self, spans: &[Span], landmark: Landmark) -> Result<Vec<Option<u64>>, Refusal> {
        let wanted = spans.iter().map(|span| (span.window.partition.into(), landmark)).collect_vec();
        let found = self.find_offsets(&wanted).await.into_iter();
        found.map_ok(|found| found.map(|found| found.offset)).collect()
    }
}
