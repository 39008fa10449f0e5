//! Describing, resetting and deleting a group's offsets.

use bailee_chaos::queue::{OFFSET_RESET, Queue, unique};
use bailee_chaos::record::delivered;
use bailee_chaos::scenario::{on_cluster, on_queue, start_all};
use bailee_chaos::wire::groups::{Progress, progress_request};
use bailee_chaos::wire::{Ack, Topic, assert_refused};
use bailee_rig::Cluster;
use kafka_protocol::ResponseError::{InvalidGroupId, UnknownTopicOrPartition};

use super::half_done_queue;

#[test]
fn lag_counts_the_records_that_are_neither_accepted_nor_dead() {
    on_queue(1, |queue| {
        queue.fill(10)?;
        let mut member = queue.join()?;
        assert_eq!(queue.progress(0)?, Progress::UNSET, "nothing was acquired yet");
        let held = member.hold(10)?;
        for (offsets, ack, start, lag) in [
            (0..2, Ack::Accept, 2, 8),
            (4..7, Ack::Accept, 2, 5),
            (7..8, Ack::Reject, 2, 4),
            (8..10, Ack::Release, 2, 4),
            (2..4, Ack::Reject, 8, 2),
        ] {
            member.acknowledge(&held[offsets.clone()], ack)?;
            assert_eq!(queue.progress(0)?, Progress { start, lag }, "after {ack:?} of {offsets:?}");
        }
        queue.fill(5)?;
        assert_eq!(queue.progress(0)?, Progress { start: 8, lag: 7 });
        member.accept(7)?;
        assert_eq!(queue.progress(0)?, Progress { start: 15, lag: 0 });
        Ok(())
    });
}

#[test]
fn an_unknown_group_topic_or_partition_has_no_progress_and_is_no_error() {
    on_queue(1, |queue| {
        let (queue, _) = half_done_queue(queue.node)?;
        let missing = Topic { name: unique("missing"), ..queue.topic.clone() };
        let mut admin = queue.connect()?;
        assert_eq!(admin.progress("missing", &queue.topic, 0)?, Progress::UNSET);
        assert_eq!(admin.progress(&queue.group, &missing, 0)?, Progress::UNSET);
        assert_eq!(admin.progress(&queue.group, &queue.topic, 1)?, Progress::UNSET);
        Ok(())
    });
}

#[test]
fn every_node_describes_every_partition_of_a_group_and_a_reset_survives_a_total_outage() {
    const PARTITIONS: i32 = 20;
    on_cluster(Cluster::bailee(3), |cluster| {
        let queue = Queue::create(cluster.node(1).address(), PARTITIONS)?;
        let mut stored = queue.fill(PARTITIONS as usize)?;
        for partition in 0..PARTITIONS {
            queue.connect()?.reset(&queue.group, &queue.topic.name, partition, partition.into())?;
        }
        cluster.ids().into_iter().try_for_each(|id| cluster.kill(id))?;
        start_all(cluster)?;

        let expected: Vec<_> =
            (0..PARTITIONS).map(|index| (index, index.into(), (PARTITIONS - index).into())).collect();
        for node in cluster.nodes() {
            let described =
                queue.via(node.address()).connect()?.call(1, &progress_request(&[&queue.group]))?;
            let partitions = described.groups[0].topics.iter().flat_map(|topic| &topic.partitions);
            let mut found: Vec<_> =
                partitions.map(|one| (one.partition_index, one.start_offset, one.lag)).collect();
            found.sort();
            assert_eq!(found, expected);
        }
        stored.retain(|record| record.offset >= record.partition.into());
        assert_eq!(queue.remaining()?, delivered(&stored, 1));
        Ok(())
    });
}

#[test]
fn a_reset_moves_either_way_and_forgets_states_and_counts() {
    on_queue(1, |queue| {
        for start in [0, 3, 4] {
            let (queue, stored) = half_done_queue(queue.node)?;
            queue.connect()?.reset(&queue.group, &queue.topic.name, 0, start)?;
            assert_eq!(queue.progress(0)?, Progress { start, lag: 4 - start });
            assert_eq!(queue.remaining()?, delivered(&stored[start as usize..], 1));
        }
        Ok(())
    });
}

#[test]
fn a_reset_voids_the_locks_of_a_member_that_left_with_its_session_open() {
    on_queue(1, |queue| {
        let stored = queue.fill(2)?;
        let mut leaver = queue.join()?;
        leaver.hold(2)?;
        leaver.leave()?;
        queue.connect()?.reset(&queue.group, &queue.topic.name, 0, 0)?;
        assert_eq!(queue.remaining()?, delivered(&stored, 1));
        Ok(())
    });
}

#[test]
fn a_reset_creates_its_group_and_outranks_the_policy() {
    on_queue(1, |queue| {
        let queue = Queue { group: unique("new"), ..queue };
        let stored = queue.fill(3)?;
        queue.connect()?.reset(&queue.group, &queue.topic.name, 0, 1)?;
        assert_eq!(&*queue.connect()?.describe_group(&queue.group)?.group_state, "Empty");
        assert_eq!(queue.remaining()?, delivered(&stored[1..], 1));
        Ok(())
    });
}

#[test]
fn after_its_offsets_are_deleted_a_group_starts_by_its_policy() {
    on_queue(1, |queue| {
        let (queue, _) = half_done_queue(queue.node)?;
        queue.set(OFFSET_RESET, "latest")?;
        queue.connect()?.delete_offsets(&queue.group, &queue.topic.name)?;
        assert_eq!(queue.progress(0)?, Progress::UNSET);
        assert_eq!(queue.remaining()?, []);
        Ok(())
    });
}

#[test]
fn changing_offsets_needs_a_group_id_and_a_known_partition() {
    on_queue(1, |unread| {
        let (queue, stored) = half_done_queue(unread.node)?;
        let (mut admin, group, topic) = (queue.connect()?, &queue.group, &queue.topic.name);
        assert_refused(admin.reset("", topic, 0, 0), InvalidGroupId);
        assert_refused(admin.delete_offsets("", topic), InvalidGroupId);
        assert_refused(admin.reset(group, "missing", 0, 0), UnknownTopicOrPartition);
        assert_refused(admin.reset(group, topic, 1, 0), UnknownTopicOrPartition);
        assert_refused(admin.delete_offsets(group, "missing"), UnknownTopicOrPartition);
        assert_refused(admin.delete_offsets(group, &unread.topic.name), UnknownTopicOrPartition);
        assert_eq!(queue.remaining()?, delivered(&stored[2..], 2));
        Ok(())
    });
}
