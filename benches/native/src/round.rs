//! Producers and a group of workers, on a topic and a group of their own.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bailee_client::proto::resource::Kind;
use bailee_client::{Admin, Client, Consumer, Lease, Producer, Sending, Settling};
use bytes::BytesMut;
use parking_lot::{Mutex, MutexGuard};
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::books::Books;
use crate::or_exit;
use crate::payload::Payload;
use crate::settings::Settings;

const NAP: Duration = Duration::from_millis(5);
const LONGEST_STALL: Duration = Duration::from_secs(90);
/// Of all that one worker holds.
const MAX_HELD_BYTES: usize = 8 << 20;

pub struct Round {
    stage: Arc<Stage>,
    admin: Admin,
    name: String,
    senders: JoinSet<()>,
    workers: JoinSet<()>,
}

struct Stage {
    settings: Settings,
    payload: Payload,
    books: Mutex<Books>,
    began: Instant,
    /// The workers that have had no record.
    unserved: AtomicU32,
    draining: CancellationToken,
    over: CancellationToken,
}

/// An acceptance on its way, with its record's partition and position.
type Acceptance = (Settling, u32, u32);

impl Round {
    /// Returns once every worker has had a record.
    pub async fn start(servers: &str, settings: Settings) -> Result<Self> {
        let servers: Vec<_> = servers.split(',').collect();
        // As Kafka's clients do, each has a connection of its own, and they spread over the nodes.
        let first = rand::random_range(0..servers.len());
        let connect = |number: u32| Client::connect(servers[(first + number as usize) % servers.len()]);
        let (admin, name) = (connect(0).await?.admin(), format!("bench-{:x}", rand::random::<u64>()));
        admin.configure(Kind::Group(name.clone()), settings.group.clone(), Vec::new()).await?;
        admin.create_topic(&name, Some(settings.partitions), settings.topic.clone()).await?;
        let stage = Arc::new(Stage {
            payload: Payload::new(settings.record_bytes),
            books: Mutex::new(Books::new(settings.partitions)),
            began: Instant::now(),
            unserved: settings.workers.into(),
            draining: CancellationToken::new(),
            over: CancellationToken::new(),
            settings,
        });
        let (settings, mut senders, mut workers) = (&stage.settings, JoinSet::new(), JoinSet::new());
        let fits = (MAX_HELD_BYTES / settings.record_bytes).max(1) as u32;
        let max_held = if settings.commit_sync { 1 } else { settings.max_held.min(fits) };
        for number in 0..settings.workers {
            let consumer = connect(number).await?.consumer(&name, [&name]).max_held(max_held).join().await?;
            workers.spawn(or_exit(stage.clone().work(consumer)));
        }
        for number in 0..settings.senders.max(1) {
            let (client, mut producers, stage) = (connect(number).await?, Vec::new(), stage.clone());
            for partition in 0..settings.partitions {
                producers.push(client.partition_producer(&name, partition).await?);
            }
            if settings.rate > 0 {
                // On a thread, since Tokio's timer may be a millisecond late.
                senders.spawn_blocking(move || {
                    Handle::current().block_on(or_exit(stage.keep_pace(number, producers)))
                });
            } else {
                senders.spawn(or_exit(stage.top_up(number, producers)));
            }
        }
        await_zero("workers have had no record", || stage.unserved.load(Ordering::Relaxed)).await?;
        Ok(Self { stage, admin, name, senders, workers })
    }

    pub fn books(&self) -> MutexGuard<'_, Books> {
        self.stage.books.lock()
    }

    /// Fails unless every record that was sent is received and confirmed as accepted.
    pub async fn drain(&mut self) -> Result<()> {
        self.stage.draining.cancel();
        std::mem::take(&mut self.senders).join_all().await;
        let outstanding = || (0..self.stage.settings.partitions).map(|it| self.books().outstanding(it)).sum();
        await_zero("records are missing", outstanding).await
    }

    pub async fn finish(&mut self) -> Result<()> {
        self.stage.over.cancel();
        std::mem::take(&mut self.workers).join_all().await;
        self.admin.delete_topic(&self.name).await?;
        Ok(self.admin.delete_group(&self.name).await?)
    }
}

impl Stage {
    /// Tops up each partition by itself, so that a slow one never starves another's workers.
    async fn top_up(self: Arc<Self>, first_turn: u32, producers: Vec<Producer>) -> Result<()> {
        let Settings { partitions, senders, backlog, burst, .. } = self.settings;
        let (burst, mut full) = (if senders > 0 { 1 } else { burst }, 0);
        for partition in (0..partitions).cycle().skip(first_turn as usize) {
            if self.draining.is_cancelled() {
                break;
            } else if self.books.lock().outstanding(partition) + burst <= backlog {
                self.send(&producers, partition, burst, self.began.elapsed()).await?;
                full = 0;
            } else {
                full += 1;
            }
            // The workers share this thread.
            match (partition + 1 == partitions, full >= partitions) {
                (true, true) => sleep(NAP).await,
                (true, false) => tokio::task::yield_now().await,
                (false, _) => {}
            }
        }
        flush(&producers).await
    }

    /// A late record bears the time at which it was due, so that a stall hides no latency.
    async fn keep_pace(self: Arc<Self>, first_turn: u32, producers: Vec<Producer>) -> Result<()> {
        let (Settings { partitions, senders, rate, .. }, start) = (&self.settings, self.began.elapsed());
        for turn in
            (first_turn..).step_by((*senders).max(1) as usize).take_while(|_| !self.draining.is_cancelled())
        {
            let due = start + Duration::from_secs(turn.into()) / *rate;
            std::thread::sleep(due.saturating_sub(self.began.elapsed()));
            self.send(&producers, turn % partitions, 1, due).await?;
        }
        flush(&producers).await
    }

    async fn send(
        self: &Arc<Self>,
        producers: &[Producer],
        partition: u32,
        records: u32,
        due: Duration,
    ) -> Result<()> {
        let positions = self.books.lock().send(partition, records);
        let mut buffer = BytesMut::with_capacity(records as usize * self.settings.record_bytes);
        let mut last: Option<Sending> = None;
        for position in positions {
            let value = self.payload.write(&mut buffer, partition, position, due);
            last = Some(producers[partition as usize].enqueue(value).await?);
        }
        let (stage, waits) = (self.clone(), self.settings.senders > 0);
        // A producer's records are confirmed in order, so the last stands for all.
        let confirm = or_exit(async move {
            if let Some(last) = last {
                last.await?;
            }
            stage.books.lock().note_stored(records);
            Ok(())
        });
        if waits {
            confirm.await
        } else {
            drop(tokio::spawn(confirm))
        }
        Ok(())
    }

    async fn work(self: Arc<Self>, mut consumer: Consumer) -> Result<()> {
        let (accepted, mut confirming) = mpsc::unbounded_channel::<Vec<Acceptance>>();
        let take = async {
            for delivery in 0_u64.. {
                let (mut next, mut acceptances) = (Some(consumer.recv().await?), Vec::new());
                while let Some(lease) = next {
                    acceptances.extend(self.handle(lease)?);
                    next = consumer.try_recv();
                }
                self.unserved.fetch_sub((delivery == 0).into(), Ordering::Relaxed);
                if self.settings.commit_sync {
                    self.confirm(acceptances).await?
                } else {
                    accepted.send(acceptances)?
                }
            }
            anyhow::Ok(())
        };
        let confirm = async {
            while let Some(acceptances) = confirming.recv().await {
                self.confirm(acceptances).await?;
            }
            anyhow::Ok(())
        };
        let working = async { tokio::try_join!(take, confirm) };
        self.over.run_until_cancelled(pin!(working)).await.transpose()?;
        Ok(consumer.close().await?)
    }

    fn handle(&self, lease: Lease) -> Result<Option<Acceptance>> {
        let (partition, is_fresh) = (lease.partition(), lease.attempt() == 1);
        let (position, due) = self.payload.check(partition, lease.value())?;
        ensure!(
            self.settings.senders > 1 || u64::from(position) == lease.offset(),
            "{:?} is misplaced",
            *lease
        );
        if is_fresh && self.settings.rate > 0 {
            self.books.lock().latencies.push(self.began.elapsed() - due);
        }
        if is_fresh && (position + 1).checked_rem(self.settings.release_every) == Some(0) {
            lease.release(Duration::ZERO, "");
            return Ok(None);
        }
        Ok(Some((lease.accept(), partition, position)))
    }

    /// Only a confirmed acceptance counts.
    async fn confirm(&self, acceptances: Vec<Acceptance>) -> Result<()> {
        for (settling, partition, position) in acceptances {
            settling.await?;
            self.books.lock().accept(partition, position)?;
        }
        Ok(())
    }
}

async fn flush(producers: &[Producer]) -> Result<()> {
    for producer in producers {
        producer.flush().await?;
    }
    Ok(())
}

/// Waits for as long as the count keeps falling.
async fn await_zero(what: &str, count: impl Fn() -> u32) -> Result<()> {
    let (mut lowest, mut last_fell) = (u32::MAX, Instant::now());
    while let now @ 1.. = count() {
        if now < lowest {
            (lowest, last_fell) = (now, Instant::now());
        }
        ensure!(last_fell.elapsed() < LONGEST_STALL, "{now} {what}");
        sleep(4 * NAP).await;
    }
    Ok(())
}
