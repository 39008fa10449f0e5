//! Changes merged over a checkpoint read as one ordered map does.

use std::collections::BTreeMap;
use std::ops::{ControlFlow, Range};

use bailee_core::Rows;
use bailee_proto::Applied;
use bailee_store::RowStore;
use bytes::Bytes;
use rand::prelude::*;

use crate::disk::*;

type Model = BTreeMap<Vec<u8>, Bytes>;

/// Few and short, so that they collide and are prefixes of each other.
fn key(random: &mut StdRng) -> Vec<u8> {
    (0..random.random_range(1..=3)).map(|_| *[0, 1, 2, 0xff].choose(random).unwrap()).collect()
}

fn keys(random: &mut StdRng) -> Range<Vec<u8>> {
    let (one, other) = (key(random), key(random));
    one.clone().min(other.clone())..one.max(other)
}

fn scan(rows: &RowStore, keys: &Range<Vec<u8>>, limit: usize) -> Vec<(Vec<u8>, Bytes)> {
    let mut seen = Vec::new();
    let mut visit = |key: &[u8], value: &[u8]| {
        seen.push((key.to_vec(), Bytes::copy_from_slice(value)));
        if seen.len() < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    rows.scan(&keys.start..&keys.end, &mut visit).unwrap();
    seen
}

fn everything(rows: &RowStore) -> Model {
    scan(rows, &(vec![]..vec![0xff; 4]), usize::MAX).into_iter().collect()
}

fn change_and_compare(random: &mut StdRng, rows: &mut RowStore, model: &mut Model) {
    let (row, range) = (key(random), keys(random));
    match random.random_range(0..20) {
        0 => {
            model.retain(|key, _| !range.contains(key));
            rows.delete_range(range);
        }
        1..5 => {
            model.remove(&row);
            rows.delete(row);
        }
        _ => {
            let value = Bytes::from(random.random::<u32>().to_string());
            model.insert(row.clone(), value.clone());
            rows.put(row, value);
        }
    }
    let (row, range, limit) = (key(random), keys(random), random.random_range(1..30));
    assert_eq!(rows.get(&row).unwrap().as_ref(), model.get(&row), "{row:?}");
    let expected = model.range(range.clone()).take(limit).map(|(key, value)| (key.clone(), value.clone()));
    assert_eq!(scan(rows, &range, limit), expected.collect::<Vec<_>>(), "{range:?}");
}

#[test]
fn reads_see_every_change_and_a_reopening_only_the_checkpointed_ones() {
    let (disk, random) = (Disk::new(), &mut StdRng::seed_from_u64(932));
    let mut durable = (Model::new(), Applied::default());
    for term in 0..5 {
        let store = disk.open();
        let (mut rows, position) = store.rows(OURS).unwrap();
        assert_eq!((everything(&rows), position), durable);
        assert_eq!(everything(&store.rows(NEIGHBOUR).unwrap().0), Model::new());

        let mut model = durable.0.clone();
        for index in 0..1000 {
            if index % 40 == 0 {
                durable = (model.clone(), applied(id(term, index)));
                rows.checkpoint(durable.1.clone()).wait();
                rows.checkpointed();
            }
            change_and_compare(random, &mut rows, &mut model);
        }
        assert_ne!(model, durable.0, "the reopening would have nothing to forget");
    }
}
