//! Joining share groups, describing them and changing their settings.

use bailee_cluster::{HOLD, within};
use bailee_core::GroupMachine;
use bailee_proto::{AlterGroup, CoordinatorId, GroupRow, Heartbeat, MemberKey, MemberRow, Refusal, Standing};

use crate::{Broker, Client, TopicDescription};

pub struct GroupDescription {
    pub group: GroupRow,
    pub members: Vec<MemberDescription>,
}

pub struct MemberDescription {
    pub id: String,
    pub member: MemberRow,
    /// The member has all the partitions of each.
    pub assigned: Vec<TopicDescription>,
}

impl Client {
    /// An assignment in the answer can be fetched from at once, and its start offsets are durable.
    pub async fn heartbeat(&self, heartbeat: Heartbeat) -> Result<Standing, Refusal> {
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

    pub async fn alter_group(&self, alter: AlterGroup, validate_only: bool) -> Result<(), Refusal> {
        if !validate_only {
            return self.change_catalogue(alter).await;
        }
        self.catch_up().await?;
        self.node.catalogue(|catalogue| catalogue.altered_settings(&alter)).map(drop)
    }
}

fn describe(catalogue: &GroupMachine, name: &str) -> Result<GroupDescription, Refusal> {
    let (id, group) = catalogue.group(name)?;
    let describe_member = |(key, member): (&MemberKey, &MemberRow)| {
        let assigned = member.assignment.topics.iter().filter_map(|assigned| {
            let name = catalogue.topic(assigned.topic).ok()?.name.clone();
            Some(TopicDescription { name, id: assigned.topic, partitions: assigned.partitions })
        });
        MemberDescription { id: key.member.clone(), member: member.clone(), assigned: assigned.collect() }
    };
    Ok(GroupDescription {
        group: group.clone(),
        members: catalogue.members(id).map(describe_member).collect(),
    })
}
