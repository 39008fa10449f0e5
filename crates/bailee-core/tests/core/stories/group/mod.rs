//! Stories of the group coordinator. They begin with nodes 1 to 3 as founders, the default policy,
//! and three share coordinators for the outbox to reach. Members are in group `g` unless told.

mod catalogue;
mod members;

use std::collections::BTreeMap;

use bailee_core::group::rules::DEFAULT_POLICY;
use bailee_core::{GroupMachine, ShareMachine};
use bailee_proto::{
    AddPartitions, BuryNode, CoordinatorId, DeleteGroup, DeleteOffsets, Evict, GroupPolicy, NewProducer,
    NodeId, PartitionOffset, Posted, RegisterNode, ResetOffsets, TopicId,
};
use goldenscript::Context;

use super::Output;
use super::text::list;
use crate::replica::Replica;

const GROUP: &str = "g";
const SHARE_COORDINATORS: u32 = 3;

/// A member's steps take its id as their prefix.
#[derive(goldenscript::Command)]
pub enum Step {
    /// A new leader changes `max_members`, the default `lock_ms` or the `max_lock_ms`.
    Configure(#[arg(optional)] Vec<(String, u32)>),
    Register(Vec<u32>),
    Bury(u32),
    /// Shows how many slots each node has, and how many moved since this step was last taken.
    Homes,
    NewProducer,
    Create(String, #[arg(key = "partitions")] Option<u32>, #[arg(key = "id")] Option<u128>),
    Delete(String),
    /// Gives a topic this many partitions.
    Grow(String, u32),
    /// Resets the group on partition 0 of a topic.
    Reset(String, u64),
    DeleteOffsets(String),
    DeleteGroup,
    Topics,
    /// An empty value returns a setting to its default.
    Alter(Vec<(String, String)>),
    Rules,
    Outbox,
    /// Delivers and clears the letters for one share coordinator, or for all.
    Deliver(Option<u32>),
    /// Whether the latest change is in force.
    InForce,
    /// Appends records to a topic, on partition 0 unless told.
    Append(String, u32, #[arg(key = "partition", optional)] u32),
    /// Where a group starts on each partition of a topic.
    Starts(String, #[arg(key = "group")] Option<String>),
    /// Sends the `epoch` of the member's last answer, or the one given. Topics make a subscription.
    Heartbeat(#[arg(optional)] Vec<String>, #[arg(optional)] BTreeMap<String, String>),
    Join(#[arg(optional)] Vec<String>, #[arg(optional)] BTreeMap<String, String>),
    Leave,
    Evict,
    Describe,
    /// Opens a session on partition 0 of each topic, with `[restart]`, or adopts it with `[must_exist]`.
    OpenSession,
    /// Ends the session as `closed`, `gone` or `forgotten`, under its latest `token` or the one given.
    EndSession(String, #[arg(key = "token")] Option<u64>),
    Forgettable,
    WaitHours(u64),
}

#[derive(Default)]
pub struct GroupStory {
    replica: Replica<GroupMachine>,
    shares: BTreeMap<CoordinatorId, Replica<ShareMachine>>,
    policy: GroupPolicy,
    /// Of every topic so far. A topic's id is its place here, counted from 1.
    topic_names: Vec<String>,
    latest_change: Posted,
    homes: Vec<NodeId>,
    member_epochs: BTreeMap<String, i32>,
}

impl goldenscript::Runner for GroupStory {
    type Command = Step;

    fn run(&mut self, step: &Step, context: &Context) -> Output {
        let before = self.replica.checkpoint().rows.rows;
        let output = self.take(step, context)?;
        self.replica.restart();
        self.shares.values_mut().for_each(Replica::restart);
        if output.starts_with("refused") {
            // The first row is the stamp.
            assert!(
                self.replica.rows.rows.iter().skip(1).eq(before.iter().skip(1)),
                "a refusal changed a row"
            );
        }
        let machine = self.replica.machine();
        for (&id, group) in machine.groups() {
            assert!(group.assignment_epoch <= group.epoch);
            assert!(machine.members(id).all(|(_, member)| member.epoch <= group.assignment_epoch));
            assert!(group.topics.iter().all(|&topic| machine.topic(topic).is_ok()));
        }
        Ok(output)
    }
}

impl GroupStory {
    pub fn new() -> Self {
        let shares = (1..=SHARE_COORDINATORS).map(|id| (CoordinatorId { id }, Replica::default())).collect();
        let mut story = Self { shares, policy: DEFAULT_POLICY, ..Self::default() };
        story.configure(&[]);
        story.homes();
        story
    }

    fn take(&mut self, step: &Step, context: &Context) -> Output {
        match step {
            Step::Configure(changes) => self.configure(changes),
            Step::Register(nodes) => {
                for &id in nodes {
                    self.replica.call(RegisterNode { node: NodeId { id }, ..RegisterNode::default() })?;
                }
            }
            &Step::Bury(id) => drop(self.replica.call(BuryNode { node: NodeId { id } })?),
            Step::Homes => return Ok(self.homes()),
            Step::NewProducer => return Ok(format!("producer {}", self.replica.call(NewProducer {})?.id)),
            Step::Create(name, partitions, id) => return Ok(self.create(name, partitions.unwrap_or(1), *id)),
            Step::Delete(name) => return Ok(self.delete(name)),
            Step::Grow(topic, total) => {
                return self.change(AddPartitions { topic: self.id(topic)?, total: *total });
            }
            Step::Reset(topic, offset) => {
                let starts =
                    vec![PartitionOffset { partition: self.id(topic)?.partition(0), offset: *offset }];
                return self.change(ResetOffsets { group: GROUP.into(), starts });
            }
            Step::DeleteOffsets(topic) => {
                return self.change(DeleteOffsets { group: GROUP.into(), topics: vec![self.id(topic)?] });
            }
            Step::DeleteGroup => return self.change(DeleteGroup { group: GROUP.into() }),
            Step::Topics => return Ok(self.topics()),
            Step::Alter(changes) => return Ok(self.alter(changes)),
            Step::Rules => return Ok(self.rules()),
            Step::Outbox => return Ok(self.outbox()),
            Step::Deliver(only) => self.deliver(*only),
            Step::InForce => {
                let delivered = self.replica.machine().outbox().has_delivered(&self.latest_change);
                return Ok(format!("in force: {delivered}"));
            }
            Step::Append(topic, records, index) => return self.append(topic, *index, *records),
            Step::Starts(topic, group) => return self.starts(topic, group.as_deref().unwrap_or(GROUP)),
            Step::Heartbeat(topics, keys) => return self.heartbeat(context, None, topics, keys),
            Step::Join(topics, keys) => return self.heartbeat(context, Some(0), topics, keys),
            Step::Leave => return self.heartbeat(context, Some(-1), &[], &BTreeMap::new()),
            Step::Evict => drop(self.replica.call(Evict { member: self.member_key(context)? })?),
            Step::Describe => return Ok(self.describe()),
            Step::OpenSession => return Ok(self.open_session(context)),
            Step::EndSession(ending, token) => return self.end_session(context, ending, *token),
            Step::Forgettable => {
                let ends = self.replica.machine().forgettable_sessions(self.replica.now_ms);
                return Ok(format!("forgettable: {}", list(ends.map(|end| end.member.member))));
            }
            Step::WaitHours(hours) => self.replica.now_ms += hours * 3_600_000,
        }
        Ok(String::new())
    }

    fn id(&self, topic: &str) -> Result<TopicId, bailee_proto::Refusal> {
        self.replica.machine().topic_id(topic)
    }

    /// The name and the id, as `jobs#1`.
    fn label(&self, topic: TopicId) -> String {
        format!("{}#{}", self.topic_names[topic.low as usize - 1], topic.low)
    }

    fn note_change(&mut self, posted: Posted) -> String {
        self.latest_change = posted;
        match &self.latest_change.coordinators[..] {
            [] => "in force at once".into(),
            to => format!("in force once v{} reaches {}", self.latest_change.version, list(to)),
        }
    }
}
