use bailee_chaos::queue::{OFFSET_RESET, Queue, unique};
use bailee_chaos::record::delivered;
use bailee_chaos::scenario::{on_cluster, on_queue};
use bailee_chaos::wire::topics::grow_topic_request;
use bailee_chaos::wire::{Topic, assert_refused, assert_refused_naming, batch, check, create_topic_request};
use bailee_rig::Cluster;
use kafka_protocol::ResponseError::{
    InvalidPartitions, InvalidReplicationFactor, InvalidRequest, TopicAlreadyExists, UnknownTopicId,
    UnknownTopicOrPartition,
};
use kafka_protocol::messages::DeleteTopicsRequest;
use kafka_protocol::messages::delete_topics_request::DeleteTopicState;

#[test]
fn a_topic_that_cannot_be_made_as_asked_is_not_made() {
    on_queue(1, |queue| {
        let (mut connection, name) = (queue.connect()?, unique("refused"));
        assert_refused_naming(
            connection.create_topic(&queue.topic.name, 2),
            TopicAlreadyExists,
            &queue.topic.name,
        );
        for partitions in [0, -2] {
            assert_refused(connection.create_topic(&name, partitions), InvalidPartitions);
        }
        for replicas in [0, -2, 4] {
            let mut request = create_topic_request(&name, 1);
            request.topics[0].replication_factor = replicas;
            assert_refused(
                check(connection.call(7, &request)?.topics[0].error_code),
                InvalidReplicationFactor,
            );
        }
        let mut twice = create_topic_request(&name, 1);
        twice.topics.push(twice.topics[0].clone());
        assert_refused(check(connection.call(7, &twice)?.topics[0].error_code), InvalidRequest);

        assert_refused(connection.topic(&name), UnknownTopicOrPartition);
        assert_eq!(connection.topic(&queue.topic.name)?, queue.topic);
        Ok(())
    });
}

#[test]
fn validating_gives_the_verdict_and_changes_nothing() {
    on_queue(2, |queue| {
        let (mut connection, new, old) = (queue.connect()?, unique("validated"), &queue.topic.name);
        let mut create = |name| {
            let request = create_topic_request(name, 1).with_validate_only(true);
            check(connection.call(7, &request)?.topics[0].error_code)
        };
        create(&new)?;
        assert_refused(create(old), TopicAlreadyExists);
        let mut grow = |partitions| {
            let request = grow_topic_request(old, partitions).with_validate_only(true);
            check(connection.call(3, &request)?.results[0].error_code)
        };
        grow(3)?;
        assert_refused(grow(1), InvalidPartitions);

        assert_refused(connection.topic(&new), UnknownTopicOrPartition);
        assert_eq!(connection.topic(old)?, queue.topic);
        Ok(())
    });
}

#[test]
fn a_topic_can_be_deleted_by_its_id() {
    on_queue(1, |queue| {
        let topic = DeleteTopicState::default().with_name(None).with_topic_id(queue.topic.id);
        let request = DeleteTopicsRequest::default().with_topics(vec![topic]).with_timeout_ms(30_000);
        let delete = || check(queue.connect()?.call(6, &request)?.responses[0].error_code);
        delete()?;
        assert_refused(delete(), UnknownTopicId);
        assert_refused(queue.connect()?.topic(&queue.topic.name), UnknownTopicOrPartition);
        Ok(())
    });
}

#[test]
fn partitions_can_only_be_added_and_only_to_a_topic_that_exists() {
    on_queue(2, |queue| {
        let mut connection = queue.connect()?;
        for partitions in [2, 1, 0, -1] {
            assert_refused(connection.grow_topic(&queue.topic.name, partitions), InvalidPartitions);
        }
        assert_refused(connection.grow_topic("missing", 3), UnknownTopicOrPartition);
        assert_refused(
            connection.produce(&queue.topic, 2, batch::plain(&["early"])),
            UnknownTopicOrPartition,
        );
        Ok(())
    });
}

#[test]
fn a_live_group_reads_added_partitions_from_their_start_and_keeps_its_locks() {
    // Past the first partition's coordinator.
    const GROWN: i32 = 20;
    on_cluster(Cluster::bailee(3), |cluster| {
        let queue = Queue::create(cluster.node(1).address(), 1)?;
        queue.set(OFFSET_RESET, "latest")?;
        let mut member = queue.join()?;
        let before = queue.fill(1)?;
        assert_eq!(member.take()?, delivered(&before, 1));

        queue.via(cluster.node(2).address()).connect()?.grow_topic(&queue.topic.name, GROWN)?;
        let topic = Topic { partitions: GROWN, ..queue.topic.clone() };
        let grown = Queue { topic, ..queue.via(cluster.node(3).address()) };
        let after = grown.fill(2)?;

        let assigned = member.heartbeat()?.assignment.unwrap_or_default().topic_partitions;
        assert_eq!(assigned[0].partitions, Vec::from_iter(0..GROWN));
        assert_eq!(grown.remaining()?, delivered(&after, 1));
        member.close(&[])?;
        assert_eq!(grown.remaining()?, delivered(&before, 2));
        Ok(())
    });
}
