//! The compose files, with stock clients on the host's side and in containers.

use std::net::SocketAddr;

use anyhow::{Result, ensure};
use bailee_chaos::queue::Queue;
use bailee_chaos::record::{delivered, records};
use bailee_chaos::stock::{Tally, Traffic};
use bailee_chaos::wait::eventually;
use bailee_chaos::wire::Ack;
use bailee_rig::NodeId;

use crate::flows::{self, through};
use crate::project::{Project, docker, on_project, published};
use bailee_chaos::balancer::StatusPage;

const DROP_PEER_TRAFFIC: &str = "add table inet cut; \
    add chain inet cut in { type filter hook input priority 0; }; \
    add chain inet cut out { type filter hook output priority 0; }; \
    add rule inet cut in tcp dport 9093 drop; add rule inet cut in tcp sport 9093 drop; \
    add rule inet cut out tcp dport 9093 drop; add rule inet cut out tcp sport 9093 drop";

fn from_host(node: NodeId) -> SocketAddr {
    published(8992 + 100 * node as u16)
}

fn start_traffic(project: &Project, from_host: &str, from_containers: &str) -> Result<Traffic> {
    let mut launchers = Vec::from(flows::stock_clients(from_host, project.logs.path()));
    launchers.push(project.contained_client(from_containers)?);
    flows::start(&launchers, published(9092))
}

fn check_confined(project: &Project) -> Result<()> {
    let ports = docker(&["ps", "--format", "{{.Ports}}"])?;
    let mappings: Vec<_> = ports.split([',', ' ', '\n']).filter(|port| port.contains("->")).collect();
    assert!(!mappings.is_empty() && mappings.iter().all(|port| port.starts_with("127.0.0.1:")), "{ports}");
    assert_eq!(project.inspect(1, ".Config.User")?, "65532:65532");
    Ok(())
}

/// Records, acceptances and delivery counts are all in the volumes.
fn check_down_and_up_keeps_everything(project: &Project) -> Result<()> {
    let queue = Queue::create(published(9092), 1)?;
    let stored = queue.produce(0, &["accepted", "released"])?;
    let mut member = queue.join()?;
    let held = member.hold(2)?;
    member.acknowledge(&held[..1], Ack::Accept)?;
    member.acknowledge(&held[1..], Ack::Release)?;
    member.close(&[])?;

    project.down(&[])?;
    assert_eq!(docker(&["ps", "--all", "--quiet"])?, "");
    project.up()?;
    assert_eq!(queue.remaining()?, delivered(&records(&held[1..]), 2));
    assert_eq!(queue.read_back()?, stored);
    Ok(())
}

/// One node at a time, since a record has three copies whatever the cluster's `size`.
fn survives_faults(project: &Project, size: NodeId) -> Result<()> {
    check_confined(project)?;
    let list = |address: fn(NodeId) -> String| (1..=size).map(address).collect::<Vec<_>>().join(",");
    let (outside, inside) = (list(|id| from_host(id).to_string()), list(|id| format!("node{id}:9092")));
    let mut traffic = start_traffic(project, &outside, &inside)?;

    through(&mut traffic, "rolling restart", || (1..=size).try_for_each(|node| project.restart(node)))?;
    assert_eq!(traffic.tally(), Tally::default());

    through(&mut traffic, "kill", || project.tell("kill", 2))?;
    through(&mut traffic, "start", || project.start(2))?;

    // With no balancer, a paused node's own clients wait for it.
    let witness = Queue::create(from_host(1), 1)?;
    through(&mut traffic, "pause and unpause", || {
        project.tell("pause", size)?;
        eventually(|| {
            let brokers = witness.connect()?.metadata()?.brokers;
            ensure!(brokers.iter().all(|broker| *broker.node_id != size as i32), "node 1 lists {brokers:?}");
            Ok(())
        })?;
        let stored = witness.produce_insistently(0, "during-the-pause")?;
        assert_eq!(records(&witness.join()?.accept(1)?), [stored]);
        project.tell("unpause", size)?;
        project.await_healthy(size)
    })?;
    flows::finish(traffic)?;
    check_down_and_up_keeps_everything(project)
}

#[test]
#[ignore = "run by scripts/test-compose"]
fn three_nodes() {
    on_project("compose.yaml", "bailee", |project| survives_faults(project, 3));
}

#[test]
#[ignore = "run by scripts/test-compose"]
fn five_nodes() {
    on_project("compose.five.yaml", "bailee-five", |project| survives_faults(project, 5));
}

#[test]
#[ignore = "run by scripts/test-compose"]
fn behind_haproxy() {
    on_project("compose.haproxy.yaml", "bailee-haproxy", |project| {
        check_confined(project)?;
        let status = StatusPage(published(8404));
        let mut traffic = start_traffic(project, "127.0.0.1:9092", "haproxy:9092")?;

        through(&mut traffic, "rolling restart", || {
            (1..=3).try_for_each(|node| project.restart(node).and_then(|()| status.await_state(node, "UP")))
        })?;
        assert_eq!(traffic.tally(), Tally::default());

        type Step<'a> = &'a (dyn Fn(NodeId) -> Result<()> + Sync);
        let faults: [(&str, Step, Step); 3] = [
            ("kill", &|node| project.tell("kill", node), &|node| project.tell("start", node)),
            ("pause", &|node| project.tell("pause", node), &|node| project.tell("unpause", node)),
            ("cut off", &|node| project.firewall(node, DROP_PEER_TRAFFIC), &|node| {
                project.firewall(node, "delete table inet cut")
            }),
        ];
        for (name, hurt, heal) in faults {
            let victim = status.busiest()?;
            through(&mut traffic, name, || hurt(victim).and_then(|()| status.await_state(victim, "DOWN")))?;
            through(&mut traffic, "healing", || {
                heal(victim)?;
                project.await_healthy(victim)?;
                status.await_state(victim, "UP")
            })?;
        }
        flows::finish(traffic)?;
        check_down_and_up_keeps_everything(project)
    });
}
