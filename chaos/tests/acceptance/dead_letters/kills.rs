//! Nodes are killed while records die and are copied.

use std::thread;
use std::time::Duration;

use anyhow::Result;
use bailee_chaos::queue::{DELIVERY_LIMIT, Queue};
use bailee_chaos::record::Delivery;
use bailee_chaos::scenario::{on_cluster, start_all};
use bailee_chaos::wait::eventually;
use bailee_chaos::wire::{Ack, Member};
use bailee_rig::{Cluster, NodeId};
use kafka_protocol::ResponseError;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};

use super::{EXHAUSTED, Letter, REJECTED, assert_copies, create_dead_letter_topic, name_dead_letter_topic};

const SEED: u64 = 1191;
/// The source and the dead-letter topic each span several coordinators.
const PARTITIONS: i32 = 20;
const TARGET_PARTITIONS: i32 = 9;
const RECORDS_PER_PARTITION: usize = 2;
/// The last round kills nobody. Its copies come after any duplicate of an earlier one.
const VICTIMS: [&[NodeId]; 7] = [&[1], &[2], &[3], &[1, 2, 3], &[2, 3], &[1, 2, 3], &[]];

/// New records, all held: those at even offsets for the first time, the others for the last.
fn hold_new_records(queue: &Queue, member: &mut Member) -> Result<Vec<Delivery>> {
    let held = member.hold(queue.fill(RECORDS_PER_PARTITION)?.len())?;
    let (mut held, released): (Vec<_>, Vec<_>) =
        held.into_iter().partition(|held| held.record.offset % 2 == 0);
    member.acknowledge(&released, Ack::Release)?;
    held.extend(member.hold(released.len())?);
    Ok(held)
}

/// The acknowledgement that finishes a record, and the cause of its death if it dies.
fn verdict(held: &Delivery) -> (Ack, Option<&'static str>) {
    match (held.record.offset % 3, held.count) {
        (0, _) => (Ack::Accept, None),
        (1, 2) => (Ack::Release, Some(EXHAUSTED)),
        _ => (Ack::Reject, Some(REJECTED)),
    }
}

/// Repeats `request` until it is confirmed, on a new connection if the old one broke.
fn insist<T>(queue: &Queue, member: &mut Member, request: impl Fn(&mut Member) -> Result<T>) -> Result<T> {
    eventually(|| {
        let outcome = request(member);
        if outcome.as_ref().is_err_and(|error| !error.is::<ResponseError>()) {
            member.connection = queue.connect()?;
        }
        outcome
    })
}

fn finish(queue: &Queue, member: &mut Member, held: &[Delivery]) -> Result<()> {
    held.chunks(1)
        .try_for_each(|one| insist(queue, member, |member| member.acknowledge(one, verdict(&one[0]).0)))
}

#[test]
fn every_dead_record_is_copied_once_with_its_cause_and_count() {
    on_cluster(Cluster::bailee(3), |cluster| {
        let queue = Queue::create(cluster.node(1).address(), PARTITIONS)?;
        let target = name_dead_letter_topic(&queue)?;
        create_dead_letter_topic(&queue, &target, TARGET_PARTITIONS)?;
        queue.set(DELIVERY_LIMIT, "2")?;
        let (mut random, mut member, mut expected) = (StdRng::seed_from_u64(SEED), queue.join()?, Vec::new());

        for victims in VICTIMS {
            let mut held = hold_new_records(&queue, &mut member)?;
            held.shuffle(&mut random);
            expected.extend(held.iter().filter_map(|last| {
                let partition = last.record.partition % TARGET_PARTITIONS;
                Some(Letter { partition, ..Letter::of(&queue, last, verdict(last).1?) })
            }));

            // Just after an acknowledgement, its copy and the next acknowledgement are under way.
            let (before, after) = held.split_at(random.random_range(1..held.len() / 2));
            let delay = Duration::from_micros(random.random_range(0..20_000));
            finish(&queue, &mut member, before)?;
            thread::scope(|scope| {
                let worker = scope.spawn(|| finish(&queue, &mut member, after));
                thread::sleep(delay);
                victims.iter().try_for_each(|&id| cluster.kill(id))?;
                start_all(cluster)?;
                worker.join().unwrap()
            })?;
            insist(&queue, &mut member, Member::heartbeat)?;
        }
        assert_copies(&queue, &target, &expected)?;
        assert_eq!(queue.drain(&mut member)?, []);
        Ok(())
    });
}
