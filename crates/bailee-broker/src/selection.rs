//! Which of a group's records a call is about, and listing them a page at a time.

use std::ops::Range;
use std::sync::Arc;

use bailee_cluster::{HOLD, within};
use bailee_core::GroupMachine;
use bailee_core::group::{check_group_name, coordinator_of};
use bailee_proto::{CoordinatorId, GroupId, Reason, Refusal, TopicId, TopicRow, WindowKey};
use futures::future::try_join_all;
use itertools::Itertools;

use crate::{Broker, TopicRef};

/// Less than a leader gives in one answer, so that a short answer means that there are no more.
pub const MAX_PAGE: usize = 1000;
/// Of the partitions or ranges that a selection names.
const MAX_NAMED: usize = 10_000;
/// How many partitions one call works on at once.
pub(crate) const CONCURRENCY: usize = 128;
const EVERY_OFFSET: Range<u64> = 0..u64::MAX;

#[derive(Clone, Debug)]
pub enum RecordSelection {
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

/// Where a page begins.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cursor {
    pub topic: String,
    pub partition: u32,
    pub offset: u64,
}

#[derive(Debug)]
pub struct Page<T> {
    /// By topic name, partition and offset.
    pub items: Vec<(RecordRange, T)>,
    /// None on the last page.
    pub next: Option<Cursor>,
}

/// Selected offsets of one window.
pub(crate) struct Span {
    pub topic: Arc<str>,
    pub window: WindowKey,
    pub coordinator: CoordinatorId,
    pub offsets: Range<u64>,
}

impl Broker {
    /// At most `limit` ranges, and never more than 1000. The default cursor is the beginning. `read`
    /// gives up to so many of a span's.
    pub(crate) async fn page<T, F: Future<Output = Result<Vec<(RecordRange, T)>, Refusal>>>(
        &self,
        group: &str,
        selection: &RecordSelection,
        from: &Cursor,
        limit: usize,
        read: impl Fn(Span, u32) -> F,
    ) -> Result<Page<T>, Refusal> {
        let limit = limit.clamp(1, MAX_PAGE);
        let mut spans = self.spans(group, selection).await?.into_iter().filter_map(|span| span.cut_at(from));
        let (mut items, mut width) = (Vec::new(), 1);
        // One more than the page, which is where the next begins.
        while items.len() <= limit {
            let wanted = limit + 1 - items.len();
            let reads = spans.by_ref().take(width).map(|span| read(span, wanted as u32)).collect_vec();
            if reads.is_empty() {
                break;
            }
            items.extend(within(HOLD, try_join_all(reads)).await?.into_iter().flatten().take(wanted));
            // A page that the first partition fills reads no other, and empty ones pass quickly.
            width = CONCURRENCY.min(2 * width);
        }
        let next = items.split_off(limit.min(items.len())).pop().map(|(records, _)| Cursor {
            topic: records.topic,
            partition: records.partition,
            offset: records.offsets.start,
        });
        Ok(Page { items, next })
    }

    pub(crate) async fn spans(&self, group: &str, selection: &RecordSelection) -> Result<Vec<Span>, Refusal> {
        check_group_name(group)?;
        selection.check()?;
        self.catch_up().await?;
        self.node.catalogue(|catalogue| selection.resolve(catalogue, group)).map(in_order)
    }
}

impl RecordSelection {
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
    fn cut_at(mut self, cursor: &Cursor) -> Option<Self> {
        if (&*self.topic, self.window.partition.index) == (&cursor.topic, cursor.partition) {
            self.offsets.start = self.offsets.start.max(cursor.offset);
        }
        let is_left = self.place() >= (&cursor.topic, cursor.partition, cursor.offset);
        (is_left && !self.offsets.is_empty()).then_some(self)
    }

    pub fn range(&self, offsets: Range<u64>) -> RecordRange {
        RecordRange { topic: self.topic.to_string(), partition: self.window.partition.index, offsets }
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
pub(crate) fn none_if_unopened<A: Default>(refusal: Refusal) -> Result<A, Refusal> {
    match refusal.reason() {
        Reason::NotSubscribed
        | Reason::UnknownGroup
        | Reason::UnknownTopicId
        | Reason::UnknownTopicOrPartition => Ok(A::default()),
        _ => Err(refusal),
    }
}
