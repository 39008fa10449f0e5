//! kafka-share-groups and kafka-groups.

use std::fs;

use anyhow::Result;
use bailee_chaos::queue::{LOCK_DURATION, LONG_LOCK, Queue};
use bailee_chaos::wire::Ack;
use tempfile::NamedTempFile;

use super::{NOTHING, Tools, drain_offsets, with_tools};

const DESCRIBE: &str = "share-groups --describe --group workers";
const RESET: &str = "share-groups --reset-offsets --group workers";
const OFFSETS_HEADER: &str = "GROUP TOPIC PARTITION START-OFFSET LAG";

/// A dated queue whose group has accepted all six records of each partition, and has no members.
fn finished_queue(tools: &Tools) -> Result<Queue> {
    let queue = tools.dated_queue()?;
    let mut member = queue.join()?;
    member.accept(12)?;
    member.close(&[])?;
    member.leave()?;
    Ok(queue)
}

/// Each `TOPIC PARTITION NEW-OFFSET` that a reset with these `options` reports.
fn reset(tools: &Tools, options: &str) -> Result<Vec<String>> {
    let lines = tools.run_sorted(&format!("{RESET} {options}"))?;
    Ok(lines.iter().filter_map(|line| Some(line.strip_prefix("workers ")?.to_owned())).collect())
}

#[test]
fn a_working_group_shows_its_state_members_and_lag() {
    with_tools(|tools| {
        let queue = tools.queue(1)?;
        queue.set(LOCK_DURATION, LONG_LOCK)?;
        queue.produce(0, &["accepted", "held", "rejected", "held"])?;
        let mut member = queue.join()?;
        let held = member.take()?;
        member.acknowledge(&held[..1], Ack::Accept)?;
        member.acknowledge(&held[2..3], Ack::Reject)?;
        // The member is silent while a tool runs, and all of them together may outlast its session.
        let mut run = |command: &str| member.heartbeat().and_then(|_| tools.run(command));

        assert_eq!(run("groups --list")?, ["GROUP TYPE PROTOCOL", "workers Share share"]);
        assert_eq!(run("share-groups --list --state")?, ["GROUP STATE", "workers Stable"]);
        assert_eq!(run(&format!("{DESCRIBE} --offsets"))?, [OFFSETS_HEADER, "workers jobs 0 1 2"]);
        let state = run(&format!("{DESCRIBE} --state"))?;
        let names = |(id, node)| state[1] == format!("workers {node} ({id}) Stable 1");
        assert!((1..).zip(&tools.nodes).any(names), "{state:#?}");
        let members = run(&format!("{DESCRIBE} --members"))?;
        assert_eq!(members[1..], [format!("workers {} /127.0.0.1 raw 1 jobs:0", member.id)]);
        Ok(())
    });
}

#[test]
fn a_group_with_a_member_is_neither_reset_nor_deleted() {
    with_tools(|tools| {
        let mut member = finished_queue(tools)?.join()?;
        for (command, complaint) in [
            (format!("{RESET} --topic jobs --to-earliest --execute"), "is not empty"),
            ("share-groups --delete-offsets --group workers --topic jobs".to_owned(), "has members"),
            ("share-groups --delete --group workers".to_owned(), "GroupNotEmptyException"),
        ] {
            member.heartbeat()?;
            tools.attempt(&command)?.assert_complains(complaint);
        }
        assert_eq!(tools.run(DESCRIBE)?, [OFFSETS_HEADER, "workers jobs 0 6 0", "workers jobs 1 6 0"]);
        Ok(())
    });
}

#[test]
fn a_reset_goes_to_either_end_or_to_a_time() {
    with_tools(|tools| {
        let queue = finished_queue(tools)?;
        assert_eq!(reset(tools, "--all-topics --to-earliest --execute")?, ["jobs 0 0", "jobs 1 0"]);
        assert_eq!(reset(tools, "--topic jobs --to-latest --dry-run")?, ["jobs 0 6", "jobs 1 6"]);
        assert_eq!(tools.run(DESCRIBE)?, [OFFSETS_HEADER, "workers jobs 0 0 6", "workers jobs 1 0 6"]);

        assert_eq!(reset(tools, "--topic jobs:0 --to-latest --execute")?, ["jobs 0 6"]);
        assert_eq!(
            reset(tools, "--topic jobs:1 --to-datetime 2020-01-02T12:00:00.000 --execute")?,
            ["jobs 1 4"]
        );
        assert_eq!(drain_offsets(&queue)?, [vec![], vec![4, 5]]);
        Ok(())
    });
}

#[test]
fn a_reset_goes_to_an_offset_or_to_an_exported_plan() {
    with_tools(|tools| {
        let queue = finished_queue(tools)?;
        assert_eq!(reset(tools, "--topic jobs:0 --to-offset 3 --execute")?, ["jobs 0 3"]);
        let exported = tools.run_sorted(&format!("{RESET} --all-topics --to-current --dry-run --export"))?;
        assert_eq!(exported, ["jobs,0,3", "jobs,1,6"]);

        let plan = NamedTempFile::new()?;
        fs::write(&plan, exported.join("\n"))?;
        let options = format!("--from-file {} --execute", plan.path().display());
        tools.run(&format!("share-groups --reset-offsets --group successors {options}"))?;
        let successors = Queue { group: "successors".to_owned(), ..queue };
        assert_eq!(drain_offsets(&successors)?, [vec![3, 4, 5], vec![]]);
        Ok(())
    });
}

#[test]
fn deleting_offsets_starts_the_group_afresh() {
    with_tools(|tools| {
        let queue = finished_queue(tools)?;
        assert_eq!(
            tools.run("share-groups --delete-offsets --group workers --topic jobs")?,
            ["TOPIC STATUS", "jobs Successful"]
        );
        assert_eq!(tools.run("share-groups --list")?, ["workers"]);
        assert_eq!(drain_offsets(&queue)?, [0..6, 0..6].map(Vec::from_iter));
        Ok(())
    });
}

#[test]
fn a_deleted_group_leaves_no_progress_behind() {
    with_tools(|tools| {
        let queue = finished_queue(tools)?;
        assert_eq!(
            tools.run("share-groups --delete --group workers")?,
            ["Deletion of requested share groups ('workers') was successful."]
        );
        assert_eq!(tools.run("share-groups --list")?, NOTHING);
        assert_eq!(drain_offsets(&queue)?, [0..6, 0..6].map(Vec::from_iter));
        Ok(())
    });
}
