//! kafka-configs.

use anyhow::Result;
use bailee_chaos::wire::{Ack, assert_refused};
use kafka_protocol::ResponseError;

use super::{Tools, with_tools};

/// The `name=value` pairs that `configs --describe` prints, in order of name.
fn settings(tools: &Tools, entity: &str) -> Result<Vec<String>> {
    let lines = tools.run_sorted(&format!("configs --describe {entity}"))?;
    Ok(lines.iter().filter_map(|line| Some(line.split_once(" sensitive=")?.0.to_owned())).collect())
}

/// Asserts that `configs --describe --all` prints each of the `expected` pairs.
#[track_caller]
fn assert_among_all(tools: &Tools, entity: &str, expected: &[&str]) -> Result<()> {
    let all = settings(tools, &format!("{entity} --all"))?;
    for setting in expected {
        assert!(all.iter().any(|listed| listed == setting), "no {setting} in {all:#?}");
    }
    Ok(())
}

#[test]
fn a_topic_setting_applies_until_it_is_deleted() {
    with_tools(|tools| {
        let queue = tools.queue(1)?;
        let large = ["x".repeat(2000)];
        assert_eq!(
            tools.run(
                "configs --alter --topic jobs --add-config max.message.bytes=1000,retention.ms=3600000"
            )?,
            ["Completed updating config for topic jobs."]
        );
        assert_eq!(settings(tools, "--topic jobs")?, ["max.message.bytes=1000", "retention.ms=3600000"]);
        assert_refused(queue.produce(0, &large), ResponseError::MessageTooLarge);

        tools.run("configs --alter --topic jobs --delete-config max.message.bytes")?;
        assert_eq!(settings(tools, "--entity-type topics")?, ["retention.ms=3600000"]);
        assert_eq!(queue.produce(0, &large)?[0].offset, 0);
        assert_among_all(tools, "--topic jobs", &["retention.ms=3600000", "cleanup.policy=delete"])
    });
}

#[test]
fn a_group_is_configured_before_it_exists() {
    with_tools(|tools| {
        let queue = tools.queue(1)?;
        let alter = "configs --alter --group workers --add-config";
        assert_eq!(
            tools.run(&format!("{alter} share.delivery.count.limit=2"))?,
            ["Completed updating config for group workers."]
        );
        tools
            .attempt(&format!("{alter} share.delivery.count.limit=3,share.no.such.setting=1"))?
            .assert_complains("InvalidConfigurationException");
        let chosen = ["share.auto.offset.reset=earliest", "share.delivery.count.limit=2"];
        assert_eq!(settings(tools, "--entity-type groups")?, chosen);
        assert_among_all(tools, "--group workers", &[chosen[1], "share.record.lock.duration.ms=30000"])?;

        queue.produce(0, &["released twice"])?;
        let mut member = queue.join()?;
        for _ in 0..2 {
            let held = member.take()?;
            member.acknowledge(&held, Ack::Release)?;
        }
        assert_eq!(queue.drain(&mut member)?, []);
        Ok(())
    });
}

#[test]
fn bailees_own_group_settings_are_set_refused_and_deleted_like_kafkas() {
    with_tools(|tools| {
        let queue = tools.queue(1)?;
        let alter = "configs --alter --group workers";
        tools.run(&format!("{alter} --add-config bailee.paused=true,bailee.retry.backoff.ms=1000"))?;
        tools.attempt(&format!("{alter} --add-config bailee.rate.limit=-1"))?.assert_complains("1000000000");
        assert_among_all(tools, "--group workers", &["bailee.paused=true", "bailee.ordering=none"])?;

        queue.produce(0, &["job"])?;
        let mut member = queue.join()?;
        assert_eq!(member.poll()?, []);
        tools.run(&format!("{alter} --delete-config bailee.paused"))?;
        assert_eq!(member.take()?[0].record.value, "job");
        Ok(())
    });
}

#[test]
fn a_broker_default_reaches_every_node() {
    with_tools(|tools| {
        let queue = tools.queue(1)?;
        assert_eq!(
            tools.run("configs --alter --broker-defaults --add-config message.max.bytes=1000")?,
            ["Completed updating default config for brokers in the cluster."]
        );
        assert_eq!(settings(tools, "--broker-defaults")?, ["message.max.bytes=1000"]);
        assert_among_all(tools, "--broker 2", &["message.max.bytes=1000", "log.retention.ms=-1"])?;
        for &node in &tools.nodes {
            assert_refused(queue.via(node).produce(0, &["x".repeat(2000)]), ResponseError::MessageTooLarge);
        }
        Ok(())
    });
}
