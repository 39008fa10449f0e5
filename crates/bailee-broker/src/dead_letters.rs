//! Listing, redriving and discarding a group's dead letters.
//!
//! Each call becomes many short questions or commands, so none is atomic, and none holds up a
//! coordinator however many dead letters there are.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bailee_cluster::{HOLD, within};
use bailee_core::GroupMachine;
use bailee_core::group::{check_group_name, coordinator_of};
use bailee_proto::{
    Cause, CoordinatorId, DeadRange, DeadRanges, DeadSettled, GroupId, ReadDead, Reason, Refusal, SettleDead,
    TopicId, TopicRow, WindowKey,
};
use futures::future::try_join_all;
use futures::{StreamExt, stream};
use itertools::Itertools;
use tokio::time::{Instant, sleep};

use crate::{Broker, TopicRef};

/// Less than a leader gives in one answer, so that a short answer means that there are no more.
const MAX_PAGE: usize = 1000;
/// Of the partitions or ranges that a selection names.
const MAX_NAMED: usize = 10_000;
/// How many partitions one call works on at once.
const CONCURRENCY: usize = 128;
/// Before a discard looks again whether a dead letter has been copied.
const COPY_PATIENCE: Duration = Duration::from_millis(100);
const EVERY_OFFSET: Range<u64> = 0..u64::MAX;

/// Which of a group's dead letters a call is about.
#[derive(Clone, Debug)]
pub enum DeadSelection {
    All,
    Topic(String),
    /// At least one.
    Partitions {
        topic: String,
        indexes: Vec<u32>,
    },
    /// At least one. They may overlap, and come in any order.
    Ranges(Vec<RecordRange>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RecordRange {
    pub topic: String,
    pub partition: u32,
    pub offsets: Range<u64>,
}

/// Neighbouring records that died together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeadLetters {
    pub records: RecordRange,
    pub delivery_count: u32,
    pub cause: Cause,
    pub died_wall_ms: u64,
}

/// Where a page begins.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DeadCursor {
    pub topic: String,
    pub partition: u32,
    pub offset: u64,
}

#[derive(Debug)]
pub struct DeadPage {
    /// By topic name, partition and offset.
    pub letters: Vec<DeadLetters>,
    /// None on the last page.
    pub next: Option<DeadCursor>,
}

/// Selected offsets of one window.
struct Span {
    topic: Arc<str>,
    window: WindowKey,
    coordinator: CoordinatorId,
    offsets: Range<u64>,
}

impl Broker {
    /// At most `limit` ranges, and never more than 1000. The default cursor is the beginning.
    pub async fn list_dead(
        &self,
        group: &str,
        selection: &DeadSelection,
        from: &DeadCursor,
        limit: usize,
    ) -> Result<DeadPage, Refusal> {
        let limit = limit.clamp(1, MAX_PAGE);
        let mut spans = self.spans(group, selection).await?.into_iter().filter_map(|span| span.cut_at(from));
        let (mut letters, mut width) = (Vec::new(), 1);
        // One more than the page, which is where the next begins.
        while letters.len() <= limit {
            let wanted = limit + 1 - letters.len();
            let reads = spans.by_ref().take(width).map(|span| self.read_dead(span, wanted)).collect_vec();
            if reads.is_empty() {
                break;
            }
            letters.extend(within(HOLD, try_join_all(reads)).await?.into_iter().flatten().take(wanted));
            // A page that the first partition fills reads no other, and empty ones pass quickly.
            width = CONCURRENCY.min(2 * width);
        }
        let next =
            letters.split_off(limit.min(letters.len())).pop().map(|DeadLetters { records, .. }| DeadCursor {
                topic: records.topic,
                partition: records.partition,
                offset: records.offsets.start,
            });
        Ok(DeadPage { letters, next })
    }

    /// Returns dead letters to this group alone, with a fresh count. Says how many records there
    /// were. After a timeout, some may have been.
    pub async fn redrive_dead(&self, group: &str, selection: &DeadSelection) -> Result<u64, Refusal> {
        self.settle_dead(group, selection, true).await
    }

    /// Forgets dead letters. Says how many records there were. After a timeout, some may have been.
    pub async fn discard_dead(&self, group: &str, selection: &DeadSelection) -> Result<u64, Refusal> {
        self.settle_dead(group, selection, false).await
    }

    async fn spans(&self, group: &str, selection: &DeadSelection) -> Result<Vec<Span>, Refusal> {
        check_group_name(group)?;
        selection.check()?;
        self.catch_up().await?;
        self.node.catalogue(|catalogue| selection.resolve(catalogue, group)).map(in_order)
    }

    async fn read_dead(
        &self,
        span: Span,
        limit: usize,
    ) -> Result<impl Iterator<Item = DeadLetters> + use<>, Refusal> {
        let read =
            ReadDead { window: span.window, offsets: span.offsets.clone().into(), limit: limit as u32 };
        let DeadRanges { ranges } =
            self.node.ask(span.coordinator, || read).await.or_else(none_if_unopened)?;
        Ok(ranges.into_iter().map(move |dead| span.describe(dead)))
    }

    async fn settle_dead(
        &self,
        group: &str,
        selection: &DeadSelection,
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

impl DeadSelection {
    fn check(&self) -> Result<(), Refusal> {
        let (named, empty) = match self {
            Self::All | Self::Topic(_) => return Ok(()),
            Self::Partitions { indexes, .. } => (indexes.len(), None),
            Self::Ranges(ranges) => (ranges.len(), ranges.iter().find(|range| range.offsets.is_empty())),
        };
        if !(1..=MAX_NAMED).contains(&named) {
            return Err(Reason::InvalidRequest
                .because(format!("a selection names 1 to {MAX_NAMED} partitions or ranges")));
        }
        empty.map_or(Ok(()), |RecordRange { offsets, .. }| {
            Err(Reason::InvalidRequest
                .because(format!("the range {offsets:?} is empty; its end is the offset after its last")))
        })
    }

    fn resolve(&self, catalogue: &GroupMachine, name: &str) -> Result<Vec<Span>, Refusal> {
        let (group, row) = catalogue.group(name)?;
        let find = |topic: &str| {
            let (id, found) = TopicRef::Name(topic).find(catalogue)?;
            let unread = |_| {
                Reason::NotSubscribed.because(format!("share group {name:?} does not read topic {topic}"))
            };
            row.topics.binary_search(&id).map(|_| Windows::new(group, id, found)).map_err(unread)
        };
        match self {
            Self::All => {
                let topics = row.topics.iter().filter_map(|&id| Some((id, catalogue.topic(id).ok()?)));
                topics.flat_map(|(id, row)| Windows::new(group, id, row).all()).collect()
            }
            Self::Topic(topic) => find(topic)?.all().collect(),
            Self::Partitions { topic, indexes } => {
                let windows = find(topic)?;
                indexes.iter().map(|&index| windows.span(index, EVERY_OFFSET)).collect()
            }
            Self::Ranges(ranges) => ranges
                .iter()
                .map(|range| find(&range.topic)?.span(range.partition, range.offsets.clone()))
                .collect(),
        }
    }
}

/// A group's windows on one topic.
struct Windows<'a> {
    group: GroupId,
    id: TopicId,
    name: Arc<str>,
    row: &'a TopicRow,
}

impl<'a> Windows<'a> {
    fn new(group: GroupId, id: TopicId, row: &'a TopicRow) -> Self {
        Self { group, id, name: row.name.as_str().into(), row }
    }

    fn all(self) -> impl Iterator<Item = Result<Span, Refusal>> {
        (0..self.row.partitions).map(move |index| self.span(index, EVERY_OFFSET))
    }

    fn span(&self, index: u32, offsets: Range<u64>) -> Result<Span, Refusal> {
        let coordinator = coordinator_of(self.row, index).ok_or_else(|| {
            Reason::UnknownTopicOrPartition.because(format!("topic {} has no partition {index}", self.name))
        })?;
        let window = WindowKey { group: self.group, partition: self.id.partition(index) };
        Ok(Span { topic: self.name.clone(), window, coordinator, offsets })
    }
}

impl Span {
    fn place(&self) -> (&str, u32, u64) {
        (&self.topic, self.window.partition.index, self.offsets.start)
    }

    /// The part from the cursor on, if there is one.
    fn cut_at(mut self, cursor: &DeadCursor) -> Option<Self> {
        if (&*self.topic, self.window.partition.index) == (&cursor.topic, cursor.partition) {
            self.offsets.start = self.offsets.start.max(cursor.offset);
        }
        let is_left = self.place() >= (&cursor.topic, cursor.partition, cursor.offset);
        (is_left && !self.offsets.is_empty()).then_some(self)
    }

    fn describe(&self, dead: DeadRange) -> DeadLetters {
        let (topic, partition) = (self.topic.to_string(), self.window.partition.index);
        DeadLetters {
            records: RecordRange { topic, partition, offsets: dead.offsets.offsets() },
            delivery_count: dead.delivery_count,
            cause: dead.cause(),
            died_wall_ms: dead.died_wall_ms,
        }
    }
}

/// Sorts spans and joins those that overlap, so that no record is listed or redriven twice.
fn in_order(mut spans: Vec<Span>) -> Vec<Span> {
    spans.sort_by(|a, b| a.place().cmp(&b.place()));
    spans.dedup_by(|later, kept| {
        let overlaps = later.window == kept.window && later.offsets.start <= kept.offsets.end;
        if overlaps {
            kept.offsets.end = kept.offsets.end.max(later.offsets.end);
        }
        overlaps
    });
    spans
}

/// A window that the catalogue lists may be yet to open, or have just been dropped. A group that was
/// only reset on a topic has windows on just some of its partitions.
fn none_if_unopened<A: Default>(refusal: Refusal) -> Result<A, Refusal> {
    match refusal.reason() {
        Reason::NotSubscribed
        | Reason::UnknownGroup
        | Reason::UnknownTopicId
        | Reason::UnknownTopicOrPartition => Ok(A::default()),
        _ => Err(refusal),
    }
}
