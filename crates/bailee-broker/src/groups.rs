//! Joining share groups, and listing, describing and deleting them.

use bailee_cluster::{HOLD, within};
use bailee_core::GroupMachine;
use bailee_core::group::{check_group_name, check_heartbeat};
use bailee_proto::{
    Assignor, CoordinatorId, DeleteGroup, GroupId, GroupRow, Heartbeat, MemberKey, MemberRow, Reason,
    Refusal, Standing, TopicId,
};
use itertools::Itertools;

use crate::{Broker, Client};

pub struct GroupListing {
    pub name: String,
    pub members: usize,
    pub topics: Vec<String>,
    pub is_paused: bool,
}

pub struct GroupDescription {
    pub group: GroupRow,
    pub assignor: Assignor,
    pub members: Vec<MemberDescription>,
}

pub struct MemberDescription {
    pub id: String,
    pub member: MemberRow,
    /// Each topic's id and name, and the member's partitions of it.
    pub assigned: Vec<(TopicId, String, Vec<u32>)>,
}

impl Client {
    /// An assignment in the answer can be fetched from at once, and its start offsets are durable.
    pub async fn heartbeat(&self, heartbeat: Heartbeat) -> Result<Standing, Refusal> {
        check_heartbeat(&heartbeat)?;
        let node = &self.broker.node;
        let standing = within(HOLD, async {
            let standing: Standing = node.ask(CoordinatorId::GROUP, || heartbeat.clone()).await?;
            node.delivered(&standing.posted).await;
            Ok(standing)
        });
        let standing = standing.await?;
        let name = (heartbeat.group, heartbeat.member);
        if standing.epoch < 0 {
            self.detach(&name);
        } else if self.should_prompt(&name) {
            self.dismiss();
        } else {
            self.attach(&name)?;
        }
        Ok(standing)
    }
}

impl Broker {
    pub async fn describe_groups(&self, names: &[&str]) -> Vec<Result<GroupDescription, Refusal>> {
        let caught_up = self.catch_up().await;
        let describe = |name: &&str| {
            caught_up.clone().and_then(|()| self.node.catalogue(|catalogue| describe(catalogue, name)))
        };
        names.iter().map(describe).collect()
    }

    pub async fn list_groups(&self) -> Result<Vec<GroupListing>, Refusal> {
        self.catch_up().await?;
        Ok(self.node.catalogue(|catalogue| {
            catalogue.groups().map(|(&id, group)| list(catalogue, id, group)).collect()
        }))
    }

    pub async fn find_group(&self, name: &str) -> Result<GroupListing, Refusal> {
        check_group_name(name)?;
        self.catch_up().await?;
        self.node.catalogue(|catalogue| catalogue.group(name).map(|(id, group)| list(catalogue, id, group)))
    }

    /// Its offsets and dead letters go with it.
    pub async fn delete_group(&self, name: &str) -> Result<(), Refusal> {
        self.catch_up().await?;
        self.node.catalogue(|catalogue| catalogue.group(name).map(drop))?;
        self.change_catalogue(DeleteGroup { group: name.to_owned() }).await
    }
}

fn list(catalogue: &GroupMachine, id: GroupId, group: &GroupRow) -> GroupListing {
    let topics = group.topics.iter().filter_map(|&topic| Some(catalogue.topic(topic).ok()?.name.clone()));
    GroupListing {
        name: group.name.clone(),
        members: catalogue.members(id).count(),
        topics: topics.sorted().collect(),
        is_paused: catalogue.rules(&group.name).paused,
    }
}

fn describe(catalogue: &GroupMachine, name: &str) -> Result<GroupDescription, Refusal> {
    if name.is_empty() {
        return Err(Reason::InvalidGroupName.because("the group id is empty"));
    }
    let (id, group) = catalogue.group(name)?;
    let describe_member = |(key, member): (&MemberKey, &MemberRow)| {
        let assigned = member.assignment.by_topic().filter_map(|(topic, partitions)| {
            Some((topic, catalogue.topic(topic).ok()?.name.clone(), partitions.collect()))
        });
        MemberDescription { id: key.member.clone(), member: member.clone(), assigned: assigned.collect() }
    };
    Ok(GroupDescription {
        group: group.clone(),
        assignor: catalogue.assignor(),
        members: catalogue.members(id).map(describe_member).collect(),
    })
}
