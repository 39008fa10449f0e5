//! A steady flow through `bailee-client`, with a producer and a worker that begin at each node.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bailee_client::{Client, Consumer, Lease, Producer, Record};
use bailee_rig::Cluster;
use tokio::runtime::{Builder, Runtime};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::wait::until;

/// Enough to span three coordinators, so that every node leads some.
const PARTITIONS: u32 = 24;
const INTERVAL: Duration = Duration::from_millis(10);
/// Every so many records are held for longer than it takes to give up on a dead worker.
const LONG_JOB: (u64, Duration) = (50, Duration::from_secs(3));
/// The others are held for up to this, so that any fault meets some locks and some verdicts.
const SHORT_JOB_MS: u64 = 20;

pub struct Flow {
    shared: Arc<Shared>,
    clients: Vec<Client>,
    runtime: Runtime,
}

/// What a flow saw. A record's delay runs from when it was due to be sent until a worker had it.
#[derive(Debug, Default)]
pub struct Tally {
    pub accepted: usize,
    /// Delivered twice, or with a count above 1.
    pub repeats: Vec<String>,
    /// Of any produce or acceptance.
    pub errors: Vec<String>,
    pub longest_delay: Duration,
    pub slowest_acceptance: Duration,
}

#[derive(Default)]
struct Shared {
    /// When each value was due, and whether it has been delivered.
    sent: Mutex<HashMap<String, (Instant, bool)>>,
    tally: Mutex<Tally>,
    draining: CancellationToken,
    over: CancellationToken,
    tasks: TaskTracker,
}

impl Flow {
    /// `name` is that of a new topic, and of its group. Each client is told of only its own node.
    pub fn start(cluster: &Cluster, name: &str) -> Result<Self> {
        let (runtime, shared) =
            (Builder::new_multi_thread().worker_threads(1).enable_all().build()?, Arc::<Shared>::default());
        let clients = runtime.block_on(async {
            let admin = Client::connect(cluster.api_addresses()).await?.admin();
            admin.create_topic(name, Some(PARTITIONS), Default::default()).await?;
            let mut clients = Vec::new();
            for node in cluster.nodes() {
                let client = Client::connect(node.api_address().to_string()).await?;
                let (consumer, producer) =
                    (client.consumer(name, [name]).join().await?, client.producer(name).await?);
                shared.spawn(shared.clone().work(consumer));
                shared.spawn(shared.clone().produce(node.id(), producer));
                clients.push(client);
            }
            anyhow::Ok(clients)
        })?;
        let flow = Self { shared, clients, runtime };
        flow.await_more(100).map(|()| flow)
    }

    /// Waits until so many more records are accepted.
    pub fn await_more(&self, records: usize) -> Result<()> {
        let accepted = || self.shared.tally.lock().unwrap().accepted;
        let enough = accepted() + records;
        until("records to be accepted", || Ok((accepted() >= enough).then_some(())))
    }

    /// Where each client is now.
    pub fn nodes(&self) -> Result<Vec<String>> {
        self.clients.iter().map(|client| Ok(self.runtime.block_on(client.node())?)).collect()
    }

    /// The longest delay so far, which it then forgets.
    pub fn mark(&self) -> Duration {
        let tally = &mut *self.shared.tally.lock().unwrap();
        tally.slowest_acceptance = Duration::ZERO;
        std::mem::take(&mut tally.longest_delay)
    }

    /// Stops producing, and waits for every record.
    pub fn finish(self) -> Result<Tally> {
        let Shared { sent, tally, draining, over, tasks } = &*self.shared;
        draining.cancel();
        until("every record to be accepted", || {
            let (sent, tally) = (sent.lock().unwrap().len(), tally.lock().unwrap());
            Ok((tally.accepted >= sent || !tally.errors.is_empty()).then_some(()))
        })?;
        over.cancel();
        tasks.close();
        self.runtime.block_on(tasks.wait());
        Ok(std::mem::take(&mut tally.lock().unwrap()))
    }
}

impl Shared {
    fn spawn(self: &Arc<Self>, task: impl Future<Output = Result<()>> + Send + 'static) {
        let shared = self.clone();
        self.tasks.spawn(async move {
            if let Err(error) = task.await {
                shared.tally.lock().unwrap().errors.push(format!("{error:#}"));
            }
        });
    }

    async fn produce(self: Arc<Self>, node: u32, producer: Producer) -> Result<()> {
        let mut ticks = tokio::time::interval(INTERVAL);
        for number in 0_u64.. {
            let Some(due) = self.draining.run_until_cancelled(ticks.tick()).await else { break };
            let value = format!("{node}-{number}");
            self.sent.lock().unwrap().insert(value.clone(), (due.into_std(), false));
            producer.enqueue(Record::new(value.clone()).key(value)).await?;
        }
        Ok(producer.flush().await?)
    }

    async fn work(self: Arc<Self>, mut consumer: Consumer) -> Result<()> {
        while let Some(lease) = self.over.run_until_cancelled(consumer.recv()).await {
            self.spawn(self.clone().handle(lease?));
        }
        Ok(consumer.close().await?)
    }

    async fn handle(self: Arc<Self>, lease: Lease) -> Result<()> {
        let value = lease.text()?.to_owned();
        {
            let (mut sent, mut tally) = (self.sent.lock().unwrap(), self.tally.lock().unwrap());
            let (due, was_delivered) = sent.get_mut(&value).context("a record was never sent")?;
            tally.longest_delay = tally.longest_delay.max(due.elapsed());
            if std::mem::replace(was_delivered, true) || lease.attempt() > 1 {
                tally.repeats.push(format!("{value} as {:?}", *lease));
            }
        }
        let number: u64 = value.rsplit('-').next().unwrap_or_default().parse()?;
        sleep(if number.is_multiple_of(LONG_JOB.0) {
            LONG_JOB.1
        } else {
            Duration::from_millis(number % SHORT_JOB_MS)
        })
        .await;
        let began = Instant::now();
        lease.accept().await.with_context(|| format!("accepting {value}"))?;
        let mut tally = self.tally.lock().unwrap();
        tally.accepted += 1;
        tally.slowest_acceptance = tally.slowest_acceptance.max(began.elapsed());
        Ok(())
    }
}
