//! Kafka's `simple` assignor. `membership` has the default one.

use std::collections::BTreeSet;

use anyhow::Result;
use bailee_chaos::queue::Queue;
use bailee_chaos::scenario::on_cluster;
use bailee_chaos::wire::{Member, text};
use bailee_rig::Cluster;

const ASSIGNMENT_INTERVAL: &str = "share.assignment.interval.ms";
const PARTITIONS: usize = 5;

fn on_simple(scenario: impl FnOnce(Queue) -> Result<()>) {
    on_cluster(Cluster::bailee(1).set("group.share.assignors", "simple"), |cluster| {
        let queue = Queue::create(cluster.node(1).address(), PARTITIONS as i32)?;
        queue.set(ASSIGNMENT_INTERVAL, "0")?;
        scenario(queue)
    });
}

/// A member, and the partitions that its heartbeats last gave it.
type Assigned = (Member, BTreeSet<i32>);

fn heartbeat_all(members: &mut [Assigned]) -> Result<()> {
    for (member, partitions) in members {
        if let Some(assignment) = member.heartbeat()?.assignment {
            *partitions =
                assignment.topic_partitions.into_iter().flat_map(|topic| topic.partitions).collect();
        }
    }
    Ok(())
}

#[track_caller]
fn assert_balanced(members: &[Assigned]) {
    let shares: Vec<_> = members.iter().map(|(_, partitions)| partitions).collect();
    for partition in 0..PARTITIONS as i32 {
        let readers = shares.iter().filter(|share| share.contains(&partition)).count();
        assert_eq!(readers, members.len().div_ceil(PARTITIONS), "{shares:?}");
    }
    let loads = || shares.iter().map(|share| share.len());
    assert!(loads().max() <= loads().min().map(|least| least + 1), "{shares:?}");
}

#[test]
fn partitions_are_dealt_evenly_and_shared_only_when_members_outnumber_them() {
    on_simple(|queue| {
        let mut members = Vec::new();
        while members.len() <= 2 * PARTITIONS {
            members.push((queue.stranger()?, BTreeSet::new()));
            // The newcomer joins in the first round, and the others hear of it in the second.
            heartbeat_all(&mut members)?;
            heartbeat_all(&mut members)?;
            assert_balanced(&members);
        }

        let group = queue.connect()?.describe_group(&queue.group)?;
        assert_eq!(&*group.assignor_name, "simple");
        for (member, partitions) in &members {
            let listed = group.members.iter().find(|listed| *listed.member_id == member.id).unwrap();
            let topic = &listed.assignment.topic_partitions[0];
            assert_eq!(&BTreeSet::from_iter(topic.partitions.iter().copied()), partitions);
        }

        while members.len() > 1 {
            members.remove(members.len() / 2).0.leave()?;
            heartbeat_all(&mut members)?;
            assert_balanced(&members);
        }
        Ok(())
    });
}

#[test]
fn a_topic_is_dealt_only_to_its_subscribers() {
    on_simple(|queue| {
        let other = queue.connect()?.create_topic("other", 2)?;
        let (narrow, mut wide) = (queue.join()?, queue.stranger()?);
        let both = vec![text(&queue.topic.name), text(&other.name)];
        let request = wide.heartbeat_request().with_subscribed_topic_names(Some(both));
        let assigned = wide.connection.call(1, &request)?.assignment.unwrap_or_default().topic_partitions;
        let share_of =
            |id| assigned.iter().find(|topic| topic.topic_id == id).map(|topic| topic.partitions.len());
        assert_eq!(share_of(other.id), Some(2));

        let mut narrow = [(narrow, BTreeSet::new())];
        heartbeat_all(&mut narrow)?;
        assert!((2..=3).contains(&narrow[0].1.len()), "{:?}", narrow[0].1);
        assert_eq!(share_of(queue.topic.id), Some(PARTITIONS - narrow[0].1.len()));
        Ok(())
    });
}
