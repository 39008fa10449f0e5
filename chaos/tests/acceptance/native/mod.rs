//! The gRPC API, through its generated clients and through `bailee-client`.

mod admin;
mod bad_input;
mod failover;
mod kafka;
mod produce;
mod receipts;
mod streams;
mod worker;

use std::time::Duration;

use anyhow::{Context, Result};
use bailee_chaos::scenario::on_cluster;
use bailee_chaos::wait::PATIENCE;
use bailee_client::proto::acknowledgement::Outcome;
use bailee_client::proto::queue_service_client::QueueServiceClient;
use bailee_client::proto::resource::Kind;
use bailee_client::proto::selection::Scope;
use bailee_client::proto::{self, Acknowledgement, Delivery};
use bailee_client::{Client, Record};
use bailee_rig::{Cluster, NodeId};
use futures::TryStreamExt;
use tonic::transport::{Channel, Endpoint};

const TOPIC: &str = "jobs";
const GROUP: &str = "workers";
const ALL: Scope = Scope::All(true);
const ACCEPT: Outcome = Outcome::Accept(());

/// The group's locks outlast the test, so that none passes thanks to an expiry.
#[track_caller]
fn on_nodes(nodes: NodeId, scenario: impl AsyncFnOnce(&mut Cluster, Client) -> Result<()>) {
    let builder = Cluster::bailee(nodes).set("group.share.record.lock.duration.ms", 120_000);
    on_cluster(builder.set("log.retention.check.interval.ms", 100), |cluster| {
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?.block_on(async {
            let client = Client::connect(cluster.api_addresses()).await?;
            tokio::time::timeout(2 * PATIENCE, scenario(cluster, client)).await.context("the test hung")?
        })
    });
}

async fn channel(cluster: &Cluster, node: NodeId) -> Result<Channel> {
    Ok(Endpoint::from_shared(format!("http://{}", cluster.node(node).api_address()))?.connect().await?)
}

/// With gRPC's default limit on the size of an answer.
async fn raw(cluster: &Cluster, node: NodeId) -> Result<QueueServiceClient<Channel>> {
    channel(cluster, node).await.map(QueueServiceClient::new)
}

async fn fill(client: &Client, records: impl IntoIterator<Item: Into<Record>>) -> Result<()> {
    let producer = client.producer(TOPIC).await?;
    for record in records {
        producer.enqueue(record).await?;
    }
    Ok(producer.flush().await?)
}

async fn set(client: &Client, name: &str, value: &str) -> Result<()> {
    client
        .admin()
        .configure(Kind::Group(GROUP.into()), [(name.into(), value.into())].into(), Vec::new())
        .await?;
    Ok(())
}

async fn receive(
    queue: &mut QueueServiceClient<Channel>,
    max_records: u32,
    wait: Duration,
) -> Result<Vec<Delivery>> {
    let (group, topics, wait) = (GROUP.into(), vec![TOPIC.into()], wait.try_into().ok());
    Ok(queue
        .receive(proto::ReceiveRequest { group, topics, max_records, wait })
        .await?
        .into_inner()
        .deliveries)
}

fn ack(delivery: &Delivery, offsets: &[u64], outcome: Outcome) -> Acknowledgement {
    Acknowledgement { receipt: delivery.receipt.clone(), offsets: offsets.into(), outcome: Some(outcome) }
}

/// The offsets that were refused.
async fn acknowledge(queue: &mut QueueServiceClient<Channel>, all: &[Acknowledgement]) -> Result<Vec<u64>> {
    let answer = queue.acknowledge(proto::AcknowledgeRequest { acknowledgements: all.into(), id: 0 }).await?;
    Ok(answer.into_inner().refused.into_iter().flat_map(|refused| refused.offsets).collect())
}

/// Each record's offset and delivery count.
fn counts(deliveries: &[Delivery]) -> Vec<(u64, u32)> {
    deliveries
        .iter()
        .flat_map(|it| it.records.iter().map(|record| (record.offset, it.delivery_count)))
        .collect()
}

/// The group's lag, and how much of it is locked.
async fn lag(client: &Client) -> Result<(u64, u64)> {
    let add = async |(lag, locked), it: proto::PartitionProgress| Ok((lag + it.lag, locked + it.in_flight));
    Ok(client.admin().progress(GROUP).try_fold((0, 0), add).await?)
}

async fn until(mut is_so: impl AsyncFnMut() -> Result<bool>) -> Result<()> {
    while !is_so().await? {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    Ok(())
}
