//! Which batches the machine keeps, and which it gives up.

use std::collections::BTreeSet;

use bailee_core::ShareMachine;
use bailee_core::share::{batch_holding, batch_of_row};
use bailee_proto::{BatchId, Garbage, garbage};

use super::naive::Model;
use super::naive_queue::State;
use crate::replica::Replica;

/// A batch is kept exactly if it reaches the start offset, or holds some group's dead letter.
pub fn check_index(replica: &Replica<ShareMachine>, model: &Model) {
    for (&partition, log) in &model.logs {
        let queues = model.queues.iter().filter(|(key, _)| key.partition == partition);
        let dead = queues.flat_map(|(_, queue)| queue.offsets_where(|it| matches!(it.state, State::Dead(_))));
        let needed: BTreeSet<_> =
            dead.chain(model.starts[&partition]..log.len()).map(|at| log[at].first).collect();
        for first in log.iter().map(|batch| batch.first).collect::<BTreeSet<_>>() {
            let kept = batch_holding(&replica.rows, partition, first as u64).unwrap().is_some();
            assert_eq!(kept, needed.contains(&first), "the batch at {first} of {partition:?}");
        }
    }
}

/// Each batch that the replica was `sent` is either indexed or given up, and never both.
pub fn check_garbage(replica: &Replica<ShareMachine>, sent: &[BatchId]) {
    let indexed = replica.rows.rows.iter().filter_map(|(key, value)| batch_of_row(key, value).unwrap());
    let indexed: BTreeSet<_> = indexed.collect();
    for id in sent {
        let given_up = replica.rows.garbage.iter().any(|garbage| covers(garbage, id));
        assert_ne!(indexed.contains(id), given_up, "{id:?}");
    }
}

fn covers(garbage: &Garbage, id: &BatchId) -> bool {
    match garbage.kind.unwrap() {
        garbage::Kind::Batch(batch) => batch == *id,
        garbage::Kind::Span(span) => {
            span.partition == id.partition
                && span.from <= id.position
                && span.until.is_none_or(|it| id.position < it)
        }
    }
}
