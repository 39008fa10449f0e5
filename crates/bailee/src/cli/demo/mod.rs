//! `bailee demo`: kills a real leader under running jobs, and checks that their locks survive.

mod nodes;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use bailee_client::proto::selection::Scope;
use bailee_client::{Admin, Client, Consumer, Lease};
use futures::TryStreamExt;
use futures::future::try_join_all;
use serde_json::{Value, json};
use tokio::time::timeout;

use self::nodes::Nodes;
use super::Output;
use super::group::in_flight;
use super::output::{print, table, to_json};
use super::signals::Signals;

const TOPIC: &str = "payments";
const GROUP: &str = "billing";
/// For each worker's jobs, how often each fails before the attempt that is running at the kill.
const FAILURES: [[u32; 2]; 3] = [[2, 0], [0, 1], [0, 0]];
/// Longer than it takes to give up on a worker that has hung up.
const WATCH: Duration = Duration::from_secs(3);
const PATIENCE: Duration = Duration::from_secs(120);

struct Story {
    out: Output,
    step: u32,
}

pub async fn run(out: Output) -> Result<()> {
    let (signals, mut story) = (Signals::watch()?, Story { out, step: 0 });
    story.tell("Starting three nodes in a temporary folder.")?;
    let mut nodes = Nodes::start()?;
    let Some(played) = signals.first.run_until_cancelled(timeout(PATIENCE, story.play(&mut nodes))).await
    else {
        bail!("the demo was interrupted, and has cleaned up");
    };
    let findings = played.context("the demo took too long")??;
    drop(nodes);
    story.tell("The nodes are stopped and their data is removed.")?;
    print(&match out.json {
        true => to_json(&findings),
        false => {
            "\nEvery lock and delivery count survived. To go on: `bailee serve`, and `bailee --help`.".into()
        }
    })
}

impl Story {
    async fn play(&mut self, nodes: &mut Nodes) -> Result<Value> {
        nodes.until_ready().await?;
        let clients = try_join_all(nodes.all.iter().map(|node| Client::connect(&node.api))).await?;
        let admin = clients[0].admin();
        self.tell("Three workers, one at each node, take six payments. Two have failed before.")?;
        let (mut workers, leases) = begin_jobs(&clients).await?;
        workers.push(clients[0].consumer(GROUP, [TOPIC]).join().await?);
        let before = self.show_locks(&admin).await?;

        let partition = admin.partitions(TOPIC).try_next().await?;
        let leader = partition.and_then(|partition| partition.leader);
        let leader = nodes.all.iter_mut().find(|node| Some(node.id) == leader).context("no node leads")?;
        let (id, pid) = (leader.id, leader.pid());
        self.tell(&format!("Node {id} leads the partition, and serves one of the workers. kill -9 {pid}"))?;
        let killed = Instant::now();
        leader.kill()?;
        let heir = admin.partitions(TOPIC).try_next().await?.and_then(|partition| partition.leader);
        let failover_ms = killed.elapsed().as_millis() as u64;
        let heir = heir.filter(|&heir| heir != id).context("no other node took over")?;

        self.tell(&format!(
            "Node {heir} took over in {failover_ms} ms. A fourth worker keeps asking for work."
        ))?;
        tokio::time::sleep(WATCH).await;
        if let Some(repeat) = workers.iter_mut().find_map(Consumer::try_recv) {
            bail!("{:?} was delivered while it was running", *repeat);
        }
        self.tell("It got none. Each payment has the same holder and count as before:")?;
        let after = self.show_locks(&admin).await?;
        let essence = |locks: &[Value]| -> Vec<_> {
            locks
                .iter()
                .map(|lock| ["record", "holder", "delivery_count"].map(|name| lock[name].clone()))
                .collect()
        };
        ensure!(
            before.len() == leases.len() && essence(&before) == essence(&after),
            "the locks did not survive"
        );

        try_join_all(leases.into_iter().map(|lease| lease.accept().into_future())).await?;
        try_join_all(workers.into_iter().map(Consumer::close)).await?;
        let lag = admin.progress(GROUP).try_fold(0, async |lag, partition| Ok(lag + partition.lag)).await?;
        ensure!(lag == 0, "{lag} payments are unfinished");
        self.tell("All six are accepted, by the dead node's worker too, and none is left.")?;
        Ok(
            json!({"killed": id, "new_leader": heir, "failover_ms": failover_ms, "before": before, "after": after}),
        )
    }

    fn tell(&mut self, sentence: &str) -> Result<()> {
        self.step += 1;
        if self.out.json { Ok(()) } else { print(&format!("{}. {sentence}", self.step)) }
    }

    async fn show_locks(&self, admin: &Admin) -> Result<Vec<Value>> {
        let locks: Vec<_> = in_flight(admin, GROUP, Scope::All(true)).try_collect().await?;
        if !self.out.json {
            print(&format!("\n   {}\n", table(&locks).replace('\n', "\n   ")))?;
        }
        Ok(locks)
    }
}

/// One worker after another, so that each job goes to the one that is meant to have it.
async fn begin_jobs(clients: &[Client]) -> Result<(Vec<Consumer>, Vec<Lease>)> {
    let producer = clients[0].producer(TOPIC).await?;
    let (mut workers, mut leases) = (Vec::new(), Vec::new());
    for (client, failures) in clients.iter().zip(FAILURES) {
        let mut worker = client.consumer(GROUP, [TOPIC]).max_held(failures.len() as u32).join().await?;
        for failures in failures {
            producer.send(format!("payment {}", leases.len() + 1)).await?;
            for _ in 0..failures {
                worker.recv().await?.release(Duration::ZERO, "the gateway is busy").await?;
            }
            leases.push(worker.recv().await?);
        }
        workers.push(worker);
    }
    Ok((workers, leases))
}
