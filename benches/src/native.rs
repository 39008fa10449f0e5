//! The native API apart from its flows: faults under its workers, and the command line.

use std::fs;
use std::process::Stdio;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bailee_chaos::native::Flow;
use bailee_rig::{Cluster, NodeId, bailee_command};

use crate::options::Options;
use crate::report::Row;
use crate::system::System;

const MAX_DELAY: Duration = Duration::from_millis(200);
const MAX_PRODUCE: Duration = Duration::from_secs(3);
/// Lets a restarted node take its leaderships back.
const PROBATION: Duration = Duration::from_secs(12);
const FREEZE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Kill,
    Stop,
    Freeze,
}

pub fn measure(options: &Options) -> Result<[Vec<Row>; 2]> {
    System::BaileeNative.with_cluster(|cluster| {
        System::BaileeNative.start(cluster)?;
        let commands = time_commands(cluster, if options.quick { 10_000 } else { 1_000_000 })?;
        let mut faults = Vec::new();
        for (trial, node) in (0..options.failover_plan().trials).zip(cluster.ids().into_iter().cycle()) {
            let others = [Fault::Stop, Fault::Freeze].into_iter().filter(|_| trial == 0 && !options.quick);
            for fault in [Fault::Kill].into_iter().chain(others) {
                faults.push(hurt(cluster, node, fault, &format!("flow-{}", faults.len()))?);
                sleep(if options.quick { Duration::ZERO } else { PROBATION });
            }
        }
        Ok([faults, commands])
    })
}

fn hurt(cluster: &mut Cluster, node: NodeId, fault: Fault, name: &str) -> Result<Row> {
    eprintln!("  {fault:?} of node {node}");
    let flow = Flow::start(cluster, name)?;
    flow.mark();
    flow.await_more(300)?;
    let before = flow.mark();
    match fault {
        Fault::Kill => cluster.kill(node)?,
        Fault::Stop => drop(cluster.terminate(node)?),
        Fault::Freeze => cluster.freeze(node).map(|()| sleep(FREEZE)).and_then(|()| cluster.thaw(node))?,
    }
    flow.await_more(1000)?;
    let tally = flow.finish()?;
    cluster.start_all().and_then(|()| cluster.wait_all_ready())?;
    let is_met = tally.longest_delay <= MAX_DELAY && tally.repeats.is_empty() && tally.errors.is_empty();
    Ok(vec![
        ("Native fault", format!("{fault:?} of node {node}")),
        ("Records", tally.accepted.to_string()),
        ("Longest delay: before", format!("{before:.0?}")),
        ("After", format!("{:.0?}", tally.longest_delay)),
        ("Slowest acceptance", format!("{:.0?}", tally.slowest_acceptance)),
        ("Repeats", tally.repeats.len().to_string()),
        ("Errors", tally.errors.len().to_string()),
        ("Target", if fault == Fault::Kill { verdict(MAX_DELAY, is_met) } else { String::new() }),
    ])
}

/// Each line of the script is a command, how many records it handles, and its arguments.
fn time_commands(cluster: &Cluster, lines: u32) -> Result<Vec<Row>> {
    let file = cluster.root().join("lines");
    fs::write(
        &file,
        (0..lines).map(|number| format!("{}:order {number}\n", number % 1000)).collect::<String>(),
    )?;
    let (file, jobs) = (file.display(), lines / 500);
    let script = [
        ("topic create", 0, "keyed --partitions 6".to_owned()),
        ("produce", lines, format!("plain {file}")),
        ("produce --key-separator :", lines, format!("keyed {file}")),
        ("consume", lines, format!("plain --group readers --count {lines}")),
        ("consume --json", lines, format!("keyed --group readers --count {lines}")),
        ("work --concurrency 4", jobs, format!("plain --group workers --count {jobs} -- true")),
        ("work --concurrency 4", jobs, format!("keyed --group workers --count {jobs} -- ./reject")),
        ("group describe", 0, "workers".to_owned()),
        ("dead list --json", jobs, "workers".to_owned()),
        ("dead redrive", jobs, "workers".to_owned()),
        ("group purge --yes", 2 * lines - jobs, "workers".to_owned()),
        ("topic peek --json", lines / 10, format!("plain --count {}", lines / 10)),
        ("cluster status", 0, String::new()),
    ];
    let time = |(command, records, arguments): (&str, u32, String)| {
        let words = command.split(' ').chain(arguments.split_whitespace());
        let words =
            words.flat_map(|word| if word == "./reject" { vec!["sh", "-c", "exit 65"] } else { vec![word] });
        let mut bailee = bailee_command()?;
        bailee.env("BAILEE_SERVER", cluster.api_addresses()).args(words).stdout(Stdio::null());
        let (began, output) = (Instant::now(), bailee.output()?);
        let took = began.elapsed();
        ensure!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
        let has_target = command.starts_with("produce") && records >= 1_000_000;
        Ok(vec![
            ("Command", format!("`{command}`")),
            (
                "Records",
                Some(records).filter(|&records| records > 0).map(|it| it.to_string()).unwrap_or_default(),
            ),
            ("Took", format!("{took:.2?}")),
            ("Target", if has_target { verdict(MAX_PRODUCE, took < MAX_PRODUCE) } else { String::new() }),
        ])
    };
    script.into_iter().map(time).collect()
}

fn verdict(limit: Duration, is_met: bool) -> String {
    format!("{limit:?}: {}", if is_met { "met" } else { "**missed**" })
}
