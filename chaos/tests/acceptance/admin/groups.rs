use anyhow::Result;
use bailee_chaos::queue::{Queue, unique};
use bailee_chaos::record::delivered;
use bailee_chaos::scenario::on_queue;
use bailee_chaos::wire::groups::{Progress, describe_groups_request};
use bailee_chaos::wire::{Ack, Connection, assert_refused, assert_refused_naming, check, text};
use kafka_protocol::ResponseError::{GroupIdNotFound, NonEmptyGroup};
use kafka_protocol::messages::{ListGroupsRequest, TopicName};

use super::half_done_queue;

fn list(queue: &Queue, states: &[&str], types: &[&str]) -> Result<Vec<String>> {
    let request = ListGroupsRequest::default()
        .with_states_filter(states.iter().map(|state| text(state)).collect())
        .with_types_filter(types.iter().map(|kind| text(kind)).collect());
    let response = queue.connect()?.call(5, &request)?;
    check(response.error_code)?;
    Ok(response.groups.iter().map(|listed| listed.group_id.to_string()).collect())
}

#[test]
fn groups_are_listed_by_state_and_type_in_any_case() {
    on_queue(1, |stable| {
        let _member = stable.join()?;
        let (empty, _) = half_done_queue(stable.node)?;
        let only_settings = Queue::open(stable.node, &stable.topic.name)?;
        for (states, types, expected) in [
            (&[][..], &[][..], [true, true]),
            (&[], &["Share"], [true, true]),
            (&[], &["consumer", "classic"], [false, false]),
            (&["Stable"], &["share"], [true, false]),
            (&["EMPTY"], &[], [false, true]),
            (&["empty", "stable"], &[], [true, true]),
            (&["Dead"], &[], [false, false]),
        ] {
            let listed = list(&stable, states, types)?;
            let found = [&stable, &empty].map(|queue| listed.contains(&queue.group));
            assert_eq!(found, expected, "{states:?}, {types:?}");
            assert!(!listed.contains(&only_settings.group));
        }
        Ok(())
    });
}

#[test]
fn a_description_has_each_members_client_and_a_missing_group_spoils_no_other() {
    on_queue(2, |queue| {
        let mut member = queue.stranger()?;
        member.connection = Connection::open_as(queue.node, "billing")?;
        member.join()?;

        let groups = queue.connect()?.call(1, &describe_groups_request(&["missing", &queue.group]))?.groups;
        let named = |name: &str| groups.iter().find(|group| &**group.group_id == name).unwrap();
        assert_refused(check(named("missing").error_code), GroupIdNotFound);
        let listed = &named(&queue.group).members[0];
        assert_eq!((&*listed.client_id, &*listed.client_host), ("billing", "/127.0.0.1"));
        assert_eq!(listed.subscribed_topic_names, [text::<TopicName>(&queue.topic.name)]);
        let assigned = &listed.assignment.topic_partitions[0];
        assert_eq!((&**assigned.topic_name, assigned.partitions.len()), (&*queue.topic.name, 2));
        Ok(())
    });
}

#[test]
fn deleting_a_group_forgets_its_progress_and_keeps_its_settings_and_other_groups() {
    on_queue(1, |queue| {
        let (queue, stored) = half_done_queue(queue.node)?;
        let other = Queue::open(queue.node, &queue.topic.name)?;
        let mut bystander = other.join()?;
        let held = bystander.hold(4)?;

        queue.connect()?.delete_group(&queue.group)?;
        assert_refused(queue.connect()?.describe_group(&queue.group), GroupIdNotFound);
        assert!(!list(&queue, &[], &[])?.contains(&queue.group));
        assert_eq!(queue.progress(0)?, Progress::UNSET);
        // The group is still set to start at the earliest offset.
        assert_eq!(queue.remaining()?, delivered(&stored, 1));
        bystander.acknowledge(&held, Ack::Accept)
    });
}

#[test]
fn a_group_with_members_cannot_be_deleted_reset_or_stripped_of_offsets() {
    on_queue(1, |queue| {
        let (queue, stored) = half_done_queue(queue.node)?;
        let (mut member, mut admin) = (queue.join()?, queue.connect()?);
        assert_refused(admin.delete_group(&queue.group), NonEmptyGroup);
        assert_refused_naming(admin.reset(&queue.group, &queue.topic.name, 0, 0), NonEmptyGroup, "member");
        assert_refused(admin.delete_offsets(&queue.group, &queue.topic.name), NonEmptyGroup);
        assert_eq!(queue.drain(&mut member)?, delivered(&stored[2..], 2));
        Ok(())
    });
}

#[test]
fn a_missing_group_cannot_be_deleted_or_stripped_of_offsets() {
    on_queue(1, |queue| {
        let (mut admin, missing) = (queue.connect()?, unique("missing"));
        assert_refused(admin.delete_group(&missing), GroupIdNotFound);
        assert_refused(admin.delete_offsets(&missing, &queue.topic.name), GroupIdNotFound);
        Ok(())
    });
}
