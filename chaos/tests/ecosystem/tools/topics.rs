//! kafka-topics and kafka-cluster.

use super::{NOTHING, with_tools};

/// The value after `name:` in a line of `topics --describe`.
fn field<'a>(line: &'a str, name: &str) -> &'a str {
    let (_, rest) = line.split_once(&format!("{name}: ")).unwrap_or_else(|| panic!("no {name} in `{line}`"));
    rest.split(' ').next().unwrap()
}

fn sorted(list: &str) -> Vec<&str> {
    let mut items: Vec<_> = list.split(',').collect();
    items.sort();
    items
}

#[test]
fn a_topic_is_created_grown_described_and_deleted() {
    with_tools(|tools| {
        let create = "topics --create --topic jobs --partitions 2 --replication-factor 3 \
                      --config min.insync.replicas=2 --config segment.ms=600000";
        assert_eq!(tools.run(create)?, ["Created topic jobs."]);
        tools.attempt(create)?.assert_complains("TopicExistsException");
        assert_eq!(tools.run("topics --list")?, ["jobs"]);

        assert_eq!(tools.run("topics --alter --topic jobs --partitions 3")?, NOTHING);
        tools
            .attempt("topics --alter --topic jobs --partitions 1")?
            .assert_complains("InvalidPartitionsException");

        let described = tools.run("topics --describe --topic jobs")?;
        let (topic, partitions) = described.split_first().unwrap();
        assert_eq!([field(topic, "PartitionCount"), field(topic, "ReplicationFactor")], ["3", "3"]);
        let settings = sorted(field(topic, "Configs"));
        assert!(
            settings.contains(&"min.insync.replicas=2") && settings.contains(&"segment.ms=600000"),
            "{topic}"
        );
        assert_eq!(
            partitions.iter().map(|line| field(line, "Partition")).collect::<Vec<_>>(),
            ["0", "1", "2"]
        );
        for partition in partitions {
            assert_eq!(sorted(field(partition, "Replicas")), ["1", "2", "3"]);
            assert_eq!(sorted(field(partition, "Isr")), ["1", "2", "3"]);
            assert!(["1", "2", "3"].contains(&field(partition, "Leader")), "{partition}");
        }

        assert_eq!(tools.run("topics --delete --topic jobs")?, NOTHING);
        assert_eq!(tools.run("topics --list")?, NOTHING);
        Ok(())
    });
}

#[test]
fn the_cluster_has_one_id_and_lists_its_real_nodes() {
    with_tools(|tools| {
        let id = tools.connect()?.metadata()?.cluster_id.unwrap();
        assert_eq!(tools.run("cluster cluster-id")?, [format!("Cluster ID: {id}")]);

        let mut expected = Vec::new();
        for (id, node) in (1..).zip(&tools.nodes) {
            expected.push(format!("{id} {} {} null unfenced broker", node.ip(), node.port()));
        }
        expected.push("ID HOST PORT RACK STATE ENDPOINT_TYPE".to_owned());
        assert_eq!(tools.run_sorted("cluster list-endpoints")?, expected);
        Ok(())
    });
}
