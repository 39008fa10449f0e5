//! ShareGroupDescribe, ListGroups and DeleteGroups.

use anyhow::Result;
use bailee_chaos::queue::OFFSET_RESET;
use bailee_chaos::wire::groups::{delete_group_request, describe_groups_request};
use bailee_chaos::wire::{Resource, text};
use kafka_protocol::messages::ListGroupsRequest;

use super::interview::{Interview, sorted};

const GROUP: &str = "listed";

pub fn ask(it: &mut Interview) -> Result<()> {
    let queue = it.queue(GROUP, 2, "earliest")?;
    examine(it, "a group that has only settings")?;
    describe(it, "a nameless group", "")?;
    delete(it, "a nameless group", "")?;

    let mut member = queue.join()?;
    let assignor = it.connection.describe_group(GROUP)?.assignor_name;
    it.note("the default assignor", assignor);
    let filters: [(&[&str], &[&str]); 6] = [
        (&["Stable"], &["Share"]),
        (&["stable"], &["share"]),
        (&["Empty"], &[]),
        (&["Asleep"], &[]),
        (&[], &["consumer", "classic"]),
        (&[], &["unheard-of"]),
    ];
    for (states, types) in filters {
        let request = ListGroupsRequest::default()
            .with_states_filter(states.iter().map(|it| text(it)).collect())
            .with_types_filter(types.iter().map(|it| text(it)).collect());
        list(it, &format!("in the states {states:?} of the types {types:?}"), 5, &request)?;
    }
    list(it, "in version 0", 0, &ListGroupsRequest::default())?;
    examine(it, "a group with a member")?;

    member.leave()?;
    examine(it, "an empty group")?;
    examine(it, "a deleted group")?;
    let setting = it.connection.setting(Resource::Group(GROUP), OFFSET_RESET)?.value;
    it.note("a setting of a deleted group", setting);
    Ok(())
}

/// Describes the group, lists it, and tries to delete it.
fn examine(it: &mut Interview, what: &str) -> Result<()> {
    describe(it, what, GROUP)?;
    list(it, &format!("with {what}"), 5, &ListGroupsRequest::default())?;
    delete(it, what, GROUP)
}

fn describe(it: &mut Interview, what: &str, group: &str) -> Result<()> {
    it.ask(&format!("describe {what}"), 1, &describe_groups_request(&[group]), |mut described| {
        let group = described.groups.remove(0);
        let members = group.members.into_iter().map(|member| {
            let assigned = member
                .assignment
                .topic_partitions
                .into_iter()
                .map(|it| (it.topic_name, sorted(it.partitions)));
            let is_current = member.member_epoch == group.assignment_epoch;
            (
                member.client_id,
                member.client_host,
                member.rack_id,
                is_current,
                member.subscribed_topic_names,
                sorted(assigned),
            )
        });
        (group.error_code, group.group_id, group.group_state, Vec::from_iter(members))
    })
}

fn list(it: &mut Interview, which: &str, version: i16, request: &ListGroupsRequest) -> Result<()> {
    it.ask(&format!("list groups {which}"), version, request, |listed| {
        let ours = listed.groups.into_iter().find(|group| group.group_id.as_str() == GROUP);
        (listed.error_code, ours.map(|group| (group.protocol_type, group.group_state, group.group_type)))
    })
}

fn delete(it: &mut Interview, what: &str, group: &str) -> Result<()> {
    it.ask(&format!("delete {what}"), 2, &delete_group_request(group), |deleted| {
        deleted.results[0].error_code
    })
}
