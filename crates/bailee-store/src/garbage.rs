//! Deleting the batches that no row refers to, once no log entry does either.
//!
//! Single batches, which were refused or repeated, wait for the log's usual purge. Spans are what
//! retention and deletions free, so they are worth purging for.

use std::io;

use bailee_proto::{BatchId, CoordinatorId, Garbage, GarbageList, Position, garbage};
use prost::Message;

use crate::db::{Changes, Family};
use crate::{Store, keys};

const SINGLES: u8 = b'g';
const SPANS: u8 = b's';

/// Keeps the garbage of the checkpoint at `index` until it is due.
pub(crate) fn keep(changes: &mut Changes, coordinator: CoordinatorId, index: u64, garbage: Vec<Garbage>) {
    let (mut singles, mut spans, mut spans_due) = (GarbageList::default(), GarbageList::default(), 0);
    for mut item in garbage {
        if let Some(garbage::Kind::Span(span)) = &mut item.kind {
            let until = span.until.get_or_insert(Position { index: index + 1, ..Position::default() });
            spans_due = until.index.clamp(spans_due, index);
            spans.garbage.push(item);
        } else {
            singles.garbage.push(item);
        }
    }
    for (heap, due, list) in [(SINGLES, index, singles), (SPANS, spans_due, spans)] {
        if !list.garbage.is_empty() {
            changes.store(Family::Meta, &keys::garbage(coordinator, heap, due, index), &list);
        }
    }
}

/// Deletes what is due with the log purged below `first_index`. Returns the index up to which the
/// log would have to be purged for the remaining spans.
pub(crate) async fn collect(
    store: &Store,
    coordinator: CoordinatorId,
    first_index: u64,
) -> io::Result<Option<u64>> {
    let (mut lists, mut frees_spans, mut wanted) = (Vec::new(), false, None);
    for (heap, end) in [(SINGLES, first_index), (SPANS, u64::MAX)] {
        let keys = keys::garbage(coordinator, heap, 0, 0)..keys::garbage(coordinator, heap, end, 0);
        for row in store.db.scan(Family::Meta, keys, None) {
            let (key, list) = row?;
            match keys::garbage_due(&key) {
                due if due >= first_index => wanted = Some(due),
                _ => {
                    frees_spans |= heap == SPANS;
                    lists.push((key, GarbageList::decode(list)?));
                }
            }
        }
    }
    if !lists.is_empty() {
        let delete_all = move |changes: &mut Changes| {
            for (key, list) in lists {
                list.garbage
                    .iter()
                    .filter_map(|item| item.kind)
                    .for_each(|kind| delete(changes, coordinator, kind));
                changes.delete(Family::Meta, &key);
            }
        };
        store.writer.write(delete_all).await?;
    }
    if frees_spans {
        store.reclaimer.wake();
    }
    Ok(wanted)
}

fn delete(changes: &mut Changes, coordinator: CoordinatorId, garbage: garbage::Kind) {
    match garbage {
        garbage::Kind::Batch(id) => changes.delete_batch(&keys::batch(coordinator, id)),
        garbage::Kind::Span(span) => {
            let key = |position| keys::batch(coordinator, BatchId { partition: span.partition, position });
            changes.delete_batches(key(span.from)..key(span.until.unwrap_or(span.from)));
        }
    }
}
