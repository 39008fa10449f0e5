//! Random commands for the group coordinator, aimed with the help of a replica that applies them.

use bailee_core::GroupMachine;
use bailee_core::group::rules::DEFAULT_POLICY;
use bailee_proto::{
    AddPartitions, Address, AlterGroup, AlterTopic, BuryNode, ChangeSession, ClearOutbox, Command, Configure,
    CoordinatorId, CreateTopic, DeleteGroup, DeleteOffsets, DeleteTopic, EndSession, Evict, GroupPolicy,
    Heartbeat, MemberKey, NewProducer, NodeId, OpenSession, OutboxKey, PartitionOffset, RegisterNode,
    ResetOffsets, SettingChange, command, outcome,
};
use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use crate::commands::heartbeat;
use crate::replica::Replica;

const TOPICS: [&str; 4] = ["jobs", "mail", "pay", "not legal"];
const SETTINGS: [&str; 4] =
    ["share.record.lock.duration.ms", "share.heartbeat.interval.ms", "share.auto.offset.reset", "share."];
const VALUES: [&str; 6] = ["2000", " 50000 ", "earliest", "4294967296", "-1", ""];

/// On the way it checks that a refusal or a steady heartbeat changes nothing.
pub fn commands(random: &mut StdRng, count: usize) -> Vec<(u64, Command)> {
    let mut replica = Replica::<GroupMachine>::default();
    let mut commands = Vec::new();
    while commands.len() < count {
        let command = if commands.is_empty() { configure(random) } else { any(random, replica.machine()) };
        let steady = match &command.kind {
            Some(command::Kind::Heartbeat(heartbeat)) => replica.machine().steady_heartbeat(heartbeat),
            _ => None,
        };
        replica.now_ms += random.random_range(0..2) * 1000;
        let before = replica.checkpoint().rows.rows;
        let outcome = replica.submit(command.clone());
        if steady.is_some() || matches!(outcome.kind, Some(outcome::Kind::Refusal(_))) {
            replica.save();
            // The first row is the stamp.
            assert!(replica.rows.rows.iter().skip(1).eq(before.iter().skip(1)), "a row changed: {command:?}");
        }
        assert!(steady.is_none_or(|steady| outcome == steady.into()), "not steady after all: {command:?}");
        commands.push((replica.now_ms, command));
    }
    commands
}

fn any(random: &mut StdRng, machine: &GroupMachine) -> Command {
    let (group, member) = (pick(random, &["g", "g", "g", "h", ""]), pick(random, &["m1", "m2", "m3", "m4"]));
    let key = MemberKey {
        group: machine.group(&group).map(|(id, _)| id).unwrap_or_default(),
        member: member.clone(),
    };
    let (node, topic) = (NodeId { id: random.random_range(1..=4) }, pick(random, &TOPICS));
    let partition = machine.topic_id(&topic).unwrap_or_default().partition(random.random_range(0..10));
    match random.random_range(0..36) {
        0 => configure(random),
        1 => RegisterNode {
            api_address: None,
            internal_api_address: None,
            node,
            address: Address { host: topic, port: random.random() },
            internal_address: None,
        }
        .into(),
        2 => BuryNode { node }.into(),
        3 => NewProducer {}.into(),
        4..7 => {
            let (id, partitions) = (random.random::<u128>().into(), random.random_range(0..30));
            CreateTopic { name: topic, id, partitions, settings: [(member, group)].into() }.into()
        }
        7..9 => DeleteTopic { id: machine.topic_id(&topic).unwrap_or_default() }.into(),
        9..12 => {
            let value = random.random_bool(0.7).then(|| pick(random, &VALUES));
            AlterGroup { group, changes: vec![SettingChange { name: pick(random, &SETTINGS), value }] }.into()
        }
        12 => Evict { member: key }.into(),
        13..16 => {
            let partitions = random.random_bool(0.5).then(|| [partition].into_iter().collect());
            OpenSession { group, member, partitions, restart: random.random() }.into()
        }
        16..18 => {
            let token =
                machine.session(&key).unwrap_or_default().token + u64::from(random.random_ratio(1, 5));
            EndSession { member: key, token, ending: random.random_range(0..3) }.into()
        }
        18 => {
            let to = CoordinatorId { id: node.id };
            let version = machine.outbox().letters(to).take(3).last().map_or(0, |letter| letter.version);
            ClearOutbox { through: OutboxKey { to, version } }.into()
        }
        19 => AddPartitions { topic: partition.topic, total: random.random_range(0..40) }.into(),
        20 => DeleteGroup { group }.into(),
        21 => ResetOffsets { group, starts: vec![PartitionOffset { partition, offset: 7 }] }.into(),
        22 => DeleteOffsets { group, topics: vec![partition.topic] }.into(),
        23 => {
            let changes =
                vec![SettingChange { name: member, value: random.random_bool(0.7).then_some(group) }];
            AlterTopic { topic: partition.topic, changes }.into()
        }
        24 => {
            let token = machine.session(&key).unwrap_or_default().token;
            ChangeSession { member: key, token, partitions: [partition].into_iter().collect() }.into()
        }
        _ => any_heartbeat(random, machine, &group, &key).into(),
    }
}

fn any_heartbeat(random: &mut StdRng, machine: &GroupMachine, group: &str, key: &MemberKey) -> Heartbeat {
    let known = machine.members(key.group).find(|(other, _)| *other == key);
    let (current, previous) = known.map_or((0, 0), |(_, member)| (member.epoch, member.previous_epoch));
    let epoch =
        *[current, current, current, current, previous, 0, -1, i32::MIN, i32::MAX].choose(random).unwrap();
    let subscribes = epoch == 0 || random.random_ratio(1, 4);
    let topics = subscribes.then(|| (0..random.random_range(0..4)).map(|_| pick(random, &TOPICS)).collect());
    let rack = random.random_ratio(1, 5).then(|| pick(random, &["east", "west", ""]));
    Heartbeat { rack, ..heartbeat(group, &key.member, epoch, topics) }
}

fn configure(random: &mut StdRng) -> Command {
    let mut policy = GroupPolicy { max_members: random.random_range(2..=4), ..DEFAULT_POLICY };
    policy.assignor = random.random_range(0..2);
    policy.max.lock_ms = *[30_000, 60_000].choose(random).unwrap();
    Configure { policy, nodes: (1..=3).map(|id| NodeId { id }).collect(), share_coordinators: 3 }.into()
}

fn pick(random: &mut StdRng, words: &[&str]) -> String {
    words.choose(random).unwrap().to_string()
}
