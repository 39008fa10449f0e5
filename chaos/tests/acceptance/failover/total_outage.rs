//! Every node is killed while records flow.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Instant;

use anyhow::{Result, ensure};
use bailee_chaos::queue::Queue;
use bailee_chaos::record::{Delivery, Stored, records};
use bailee_chaos::scenario::{on_cluster, start_all};
use bailee_chaos::wait::{PATIENCE, until};
use bailee_chaos::wire::{Ack, Member};
use bailee_rig::Cluster;

use super::SPREAD;

const ACCEPTS_BEFORE_THE_KILL: usize = 200;

/// What a worker knows when its connection breaks.
#[derive(Default)]
struct Ledger {
    counts: BTreeMap<Stored, i16>,
    accepted: BTreeSet<Stored>,
    /// Their acceptance was sent and not confirmed, so either outcome is right.
    in_doubt: Vec<Stored>,
}

/// Accepts a third of the records, holds a third, and releases a third once before holding them.
fn work(member: &mut Member, ledger: &mut Ledger, accepts: &AtomicUsize) -> Result<()> {
    until("the kill", || {
        let batch = member.poll()?;
        ledger.counts.extend(batch.iter().map(|delivery| (delivery.record.clone(), delivery.count)));
        let third = |rest| -> Vec<Delivery> {
            batch.iter().filter(|seen| seen.record.offset % 3 == rest && seen.count == 1).cloned().collect()
        };
        member.acknowledge(&third(1), Ack::Release)?;
        ledger.in_doubt = records(&third(0));
        member.acknowledge(&third(0), Ack::Accept)?;
        ledger.accepted.extend(ledger.in_doubt.drain(..));
        accepts.store(ledger.accepted.len(), Ordering::Relaxed);
        Ok(None)
    })
}

fn produce(queue: &Queue, confirmed: &mut Vec<Stored>) -> Result<()> {
    let mut partitions = (0..SPREAD).cycle();
    let start = Instant::now();
    while start.elapsed() < PATIENCE {
        let values: Vec<_> = (0..3).map(|index| (confirmed.len() + index).to_string()).collect();
        confirmed.extend(queue.produce(partitions.next().expect("a cycle is endless"), &values)?);
    }
    Ok(())
}

#[test]
fn nothing_confirmed_is_lost_no_accept_returns_and_counts_go_on() {
    on_cluster(Cluster::bailee(3), |cluster| {
        let queue = Queue::create(cluster.node(1).address(), SPREAD)?;
        let through_node_2 = queue.via(cluster.node(2).address());
        let mut member = through_node_2.join()?;
        let (mut confirmed, mut ledger, accepts) = (Vec::new(), Ledger::default(), AtomicUsize::new(0));
        thread::scope(|scope| {
            let flows = [
                scope.spawn(|| produce(&queue, &mut confirmed)),
                scope.spawn(|| work(&mut member, &mut ledger, &accepts)),
            ];
            let broken = || flows.iter().any(|flow| flow.is_finished());
            until("a flow", || {
                Ok((broken() || accepts.load(Ordering::Relaxed) >= ACCEPTS_BEFORE_THE_KILL).then_some(()))
            })?;
            let broke_early = broken();
            cluster.ids().into_iter().try_for_each(|id| cluster.kill(id))?;
            let ends = flows.map(|flow| flow.join());
            ensure!(!broke_early, "the flow broke before the kill: {ends:?}");
            Ok(())
        })?;
        assert!(ledger.counts.values().any(|count| *count == 2), "no redelivery was held at the kill");

        start_all(cluster)?;
        queue.await_leaders()?;
        let stored = BTreeSet::from_iter(queue.read_back()?);
        for record in confirmed.iter().chain(ledger.counts.keys()) {
            assert!(stored.contains(record), "{record:?} was lost");
        }

        // The worker starts a new session, and so is offered all that it held.
        member.connection = through_node_2.connect()?;
        member.session_epoch = 0;
        member.join()?;
        let returned: BTreeMap<_, _> =
            queue.drain(&mut member)?.into_iter().map(|seen| (seen.record, seen.count)).collect();
        for record in &stored {
            let before = ledger.counts.get(record).copied().unwrap_or(0);
            match returned.get(record) {
                Some(_) if ledger.accepted.contains(record) => panic!("{record:?} returned after its accept"),
                Some(count) => assert!(*count > before, "{record:?} went from count {before} to {count}"),
                None => assert!(
                    ledger.accepted.contains(record) || ledger.in_doubt.contains(record),
                    "{record:?} never returned"
                ),
            }
        }
        Ok(())
    });
}
