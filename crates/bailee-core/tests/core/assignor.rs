//! The simple assignor, against KIP-932's description of it.

use std::collections::BTreeMap;

use bailee_core::GroupMachine;
use bailee_core::group::rules::DEFAULT_POLICY;
use bailee_proto::{AddPartitions, Assignor, Configure, CreateTopic, GroupPolicy, PartitionId};
use rand::Rng;
use rand::seq::IteratorRandom;

use crate::commands::heartbeat;
use crate::replica::Replica;
use crate::seeds::for_each_seed;

type Assignments = BTreeMap<String, Vec<PartitionId>>;

fn with_topics(partitions: [u32; 2]) -> Replica<GroupMachine> {
    let mut replica = Replica::default();
    let policy = GroupPolicy { assignor: Assignor::Simple.into(), ..DEFAULT_POLICY };
    replica.call(Configure { policy, nodes: Vec::new(), share_coordinators: 3 }).unwrap();
    for (id, (name, partitions)) in (1u128..).zip(["a", "b"].into_iter().zip(partitions)) {
        replica
            .call(CreateTopic { name: name.into(), id: id.into(), partitions, ..CreateTopic::default() })
            .unwrap();
    }
    replica
}

fn join(replica: &mut Replica<GroupMachine>, member: &str, topics: &[&str]) {
    let topics = topics.iter().map(|&topic| topic.into()).collect();
    replica.call(heartbeat("g", member, 0, Some(topics))).unwrap();
}

/// What each member has after `wait_ms` and a heartbeat.
fn settle(replica: &mut Replica<GroupMachine>, wait_ms: u64) -> Assignments {
    replica.now_ms += wait_ms;
    let (group, _) = replica.machine().group("g").unwrap();
    let beats: Vec<_> = replica
        .machine()
        .members(group)
        .map(|(key, it)| heartbeat("g", &key.member, it.epoch, None))
        .collect();
    beats.into_iter().for_each(|beat| drop(replica.call(beat).unwrap()));
    replica
        .machine()
        .members(group)
        .map(|(key, it)| (key.member.clone(), it.assignment.iter().collect()))
        .collect()
}

fn loads(assignments: &Assignments) -> Vec<usize> {
    assignments.values().map(Vec::len).collect()
}

#[test]
fn every_partition_has_its_share_of_members_and_loads_differ_by_at_most_one() {
    for_each_seed(100, |random| {
        let mut sizes = [random.random_range(1..8), random.random_range(1..4)];
        let (mut replica, mut before) = (with_topics(sizes), Assignments::new());
        for step in 0..40 {
            match before.keys().choose(random).filter(|_| before.len() > 1 && random.random_ratio(1, 3)) {
                Some(member) => drop(replica.call(heartbeat("g", member, -1, None)).unwrap()),
                None if step > 0 && random.random_ratio(1, 8) => {
                    sizes[0] += 1;
                    replica.call(AddPartitions { topic: 1.into(), total: sizes[0] }).unwrap();
                }
                None => join(&mut replica, &format!("m{}", random.random::<u16>()), &["a", "b"]),
            }
            let after = settle(&mut replica, 1000);
            let partitions = (sizes[0] + sizes[1]) as usize;
            let mut seats = BTreeMap::new();
            after.values().flatten().for_each(|partition| *seats.entry(partition).or_insert(0) += 1);
            assert_eq!(
                seats.into_values().collect::<Vec<_>>(),
                vec![after.len().div_ceil(partitions); partitions]
            );
            let loads = loads(&after);
            assert!(loads.iter().max().unwrap() - loads.iter().min().unwrap() <= 1, "{loads:?}");
            before = after;
        }
    });
}

#[test]
fn a_join_moves_only_what_the_newcomer_gets() {
    let mut replica = with_topics([12, 1]);
    ["m1", "m2", "m3"].iter().for_each(|member| join(&mut replica, member, &["a"]));
    let before = settle(&mut replica, 0);
    join(&mut replica, "m0", &["a"]);
    let after = settle(&mut replica, 0);
    assert_eq!(loads(&after), [3; 4]);
    assert!(before.iter().all(|(member, had)| after[member].iter().all(|partition| had.contains(partition))));
}

#[test]
fn a_departure_waits_for_the_assignment_interval() {
    let mut replica = with_topics([4, 1]);
    ["m1", "m2"].iter().for_each(|member| join(&mut replica, member, &["a"]));
    replica.call(heartbeat("g", "m2", -1, None)).unwrap();
    assert_eq!(loads(&settle(&mut replica, 999)), [2]);
    assert_eq!(loads(&settle(&mut replica, 1)), [4]);
}

#[test]
fn mixed_subscriptions_are_balanced_topic_by_topic() {
    let mut replica = with_topics([4, 3]);
    join(&mut replica, "m1", &["a"]);
    join(&mut replica, "m2", &["a", "b"]);
    assert_eq!(loads(&settle(&mut replica, 0)), [2, 5]);
}
