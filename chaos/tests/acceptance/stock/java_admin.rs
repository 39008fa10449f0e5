use bailee_chaos::queue::{DELIVERY_LIMIT, OFFSET_RESET, Queue};
use bailee_chaos::scenario::on_cluster;
use bailee_chaos::stock::{Client, java_admin};
use bailee_rig::Cluster;

const DONE: [&str; 0] = [];

#[test]
fn creates_lists_and_deletes_topics() {
    on_cluster(Cluster::bailee(3), |cluster| {
        let admin = |call: &[&str]| java_admin(&cluster.bootstrap(), call);
        assert_eq!(admin(&["create-topic", "jobs", "5"])?, DONE);
        assert_eq!(admin(&["create-topic", "jobs", "5"])?, ["failed TopicExistsException"]);
        assert_eq!(admin(&["list-topics"])?, ["jobs"]);
        assert_eq!(Queue::open(cluster.node(1).address(), "jobs")?.topic.partitions, 5);

        assert_eq!(admin(&["delete-topic", "jobs"])?, DONE);
        assert_eq!(admin(&["delete-topic", "jobs"])?, ["failed UnknownTopicOrPartitionException"]);
        assert_eq!(admin(&["list-topics"])?, DONE);
        Ok(())
    });
}

#[test]
fn configures_and_describes_a_share_group() {
    on_cluster(Cluster::bailee(3), |cluster| {
        let admin = |call: &[&str]| java_admin(&cluster.bootstrap(), call);
        let queue = Queue { group: "workers".to_owned(), ..Queue::create(cluster.node(1).address(), 2)? };
        let stored = queue.produce(0, &["older-than-the-group"])?;
        assert_eq!(admin(&["describe-group", "workers"])?, ["failed GroupIdNotFoundException"]);
        assert_eq!(
            admin(&["set-group", "workers", DELIVERY_LIMIT, "0"])?,
            ["failed InvalidConfigurationException"]
        );
        assert_eq!(admin(&["set-group", "workers", OFFSET_RESET, "earliest"])?, DONE);

        let mut consumer =
            Client::Java.consumer(&cluster.bootstrap(), "ada", &queue, &["implicit", "sync"])?;
        assert_eq!(consumer.next_delivery()?.record, stored[0]);
        assert_eq!(admin(&["describe-group", "workers"])?, ["state Stable", "member ada 2"]);
        consumer.finish()?;
        assert_eq!(admin(&["describe-group", "workers"])?, ["state Empty"]);
        Ok(())
    });
}
