//! The group coordinator: the catalogue, and who belongs to which group.
//!
//! It is off the data path. Every node has a replica, and reads it to route requests. What the
//! share coordinators need to know of it reaches them through the [`Outbox`].

mod assignment;
mod assignor;
mod homes;
mod membership;
mod names;
mod offsets;
mod outbox;
pub mod rules;
mod sessions;
mod settings;
mod topics;

use std::collections::BTreeMap;

use bailee_proto::{
    CatalogueRow, Configure, Done, Garbage, GroupId, GroupRow, HomesRow, MemberKey, MemberRow, NodeId,
    NodeRow, Outcome, ProducerId, Reason, SessionRow, SettingsRow, TopicId, TopicRow, command,
};

use crate::coordinator::{Context, Machine, Stop};
use crate::rows::{Fault, Rows, Tag};
use crate::table::{Cell, Persistent, Table};

pub use names::{check_group_name, check_heartbeat, check_member_id, check_topic_name};
pub use outbox::Outbox;
pub use topics::{PARTITIONS_PER_RUN, coordinator_of};

pub struct GroupMachine {
    catalogue: Cell<CatalogueRow>,
    cluster_settings: Cell<SettingsRow>,
    nodes: Table<NodeId, NodeRow>,
    homes: Cell<HomesRow>,
    topics: Table<TopicId, TopicRow>,
    groups: Table<GroupId, GroupRow>,
    /// By group name, since settings may come before their group.
    group_settings: Table<String, SettingsRow>,
    members: Table<MemberKey, MemberRow>,
    sessions: Table<MemberKey, SessionRow>,
    outbox: Outbox,
    /// Derived from `topics`.
    topic_ids: BTreeMap<String, TopicId>,
    /// Derived from `groups`.
    group_ids: BTreeMap<String, GroupId>,
    /// How many members of each group subscribe to each topic name. Derived from `members`.
    subscribers: BTreeMap<(GroupId, String), u32>,
}

impl Default for GroupMachine {
    fn default() -> Self {
        Self {
            catalogue: Cell::new(Tag::Catalogue),
            cluster_settings: Cell::new(Tag::ClusterSettings),
            nodes: Table::new(Tag::Node),
            homes: Cell::new(Tag::Homes),
            topics: Table::new(Tag::Topic),
            groups: Table::new(Tag::Group),
            group_settings: Table::new(Tag::GroupSettings),
            members: Table::new(Tag::Member),
            sessions: Table::new(Tag::Session),
            outbox: Outbox::default(),
            topic_ids: BTreeMap::new(),
            group_ids: BTreeMap::new(),
            subscribers: BTreeMap::new(),
        }
    }
}

impl GroupMachine {
    pub fn outbox(&self) -> &Outbox {
        &self.outbox
    }

    fn configure(&mut self, Configure { policy, nodes, share_coordinators }: Configure) {
        self.seat_founders(&nodes);
        let catalogue = self.catalogue.get_mut();
        catalogue.share_coordinators = share_coordinators;
        let former = std::mem::replace(&mut catalogue.policy, policy);
        for group in self.groups_where(|_, _| former != policy) {
            self.post_rules(group);
            if former.assignor != policy.assignor {
                self.groups.get_or_default(group).assigned_wall_ms = 0;
                self.raise_epoch(group);
            }
        }
    }

    fn new_id(&mut self) -> u64 {
        let catalogue = self.catalogue.get_mut();
        catalogue.last_id += 1;
        catalogue.last_id
    }

    fn tables(&mut self) -> [&mut dyn Persistent; 11] {
        [
            &mut self.catalogue,
            &mut self.cluster_settings,
            &mut self.nodes,
            &mut self.homes,
            &mut self.topics,
            &mut self.groups,
            &mut self.group_settings,
            &mut self.members,
            &mut self.sessions,
            &mut self.outbox.letters,
            &mut self.outbox.version,
        ]
    }
}

impl Machine for GroupMachine {
    fn apply(&mut self, context: &mut Context, command: command::Kind) -> Result<Outcome, Stop> {
        use command::Kind;
        let wall_ms = context.now.wall_ms;
        match command {
            Kind::CreateTopic(create) => return Ok(self.create_topic(create).into()),
            Kind::DeleteTopic(delete) => return Ok(self.delete_topic(delete.id).into()),
            Kind::AlterGroup(alter) => return Ok(self.alter_group(&alter).into()),
            Kind::AlterTopic(alter) => return Ok(self.alter_topic(&alter).into()),
            Kind::AlterCluster(alter) => return Ok(self.alter_cluster(&alter).into()),
            Kind::AddPartitions(add) => return Ok(self.add_partitions(add).into()),
            Kind::DeleteGroup(delete) => return Ok(self.delete_group(&delete.group).into()),
            Kind::ResetOffsets(reset) => return Ok(self.reset_offsets(reset).into()),
            Kind::DeleteOffsets(delete) => return Ok(self.delete_offsets(&delete).into()),
            Kind::ChangeSession(change) => self.change_session(change)?,
            Kind::NewProducer(_) => return Ok(ProducerId { id: self.new_id() }.into()),
            Kind::Heartbeat(heartbeat) => return Ok(self.heartbeat(heartbeat, wall_ms).into()),
            Kind::OpenSession(open) => return Ok(self.open_session(open, wall_ms).into()),
            Kind::EndSession(end) => return Ok(self.end_session(&end, wall_ms).into()),
            Kind::Configure(configure) => self.configure(configure),
            Kind::RegisterNode(register) => self.register_node(register),
            Kind::BuryNode(bury) => self.bury_node(bury.node),
            Kind::Evict(evict) => self.remove_member(&evict.member, wall_ms),
            Kind::ClearOutbox(clear) => self.outbox.clear(clear.through),
            _ => return Err(Reason::Internal.because("not the group coordinator's command").into()),
        }
        Ok(Done {}.into())
    }

    fn load(&mut self, rows: &dyn Rows) -> Result<Vec<Garbage>, Fault> {
        self.tables().into_iter().try_for_each(|table| table.load(rows))?;
        self.topic_ids = self.topics.iter().map(|(&id, topic)| (topic.name.clone(), id)).collect();
        self.group_ids = self.groups.iter().map(|(&id, group)| (group.name.clone(), id)).collect();
        self.count_subscribers();
        Ok(Vec::new())
    }

    fn save(&mut self, rows: &mut dyn Rows) {
        self.tables().into_iter().for_each(|table| table.save(rows));
    }
}
