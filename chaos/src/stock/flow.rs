//! A steady trickle of records from one producer to one worker.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::ops::RangeBounds;
use std::time::{Duration, Instant};

use anyhow::Result;
use bailee_rig::NodeId;

use super::{Crew, Event, Launcher, Mode, Program, Tally, leaders};
use crate::queue::Queue;

/// The fewest that fall on three share coordinators, and so on three leaders.
const PARTITIONS: i32 = 17;
const INTERVAL: Duration = Duration::from_millis(10);
/// Keeps a stall from leaving a backlog that a slow machine never works off.
const MAX_UNDER_WAY: usize = 200;

/// A record's way from the producer's application to the worker's.
#[derive(Clone, Copy, Debug)]
pub struct Trip {
    pub sent: Instant,
    /// Its first delivery.
    pub arrived: Option<Instant>,
}

impl Trip {
    /// So far, if it has not arrived.
    pub fn delay(&self) -> Duration {
        self.arrived.unwrap_or_else(Instant::now) - self.sent
    }
}

#[derive(Debug)]
pub struct Flow {
    pub crew: Crew,
    /// Records go to these in turn: one partition for each node that led any at the start.
    pub partitions: BTreeMap<NodeId, i32>,
    /// Between records.
    pub interval: Duration,
    producer: Program,
    /// `None` once it has stopped sending.
    next_due: Option<Instant>,
    /// A record's value is its place here.
    trips: Vec<Trip>,
    confirmed: usize,
    arrived: usize,
    errors: Vec<String>,
}

impl Flow {
    /// Creates a queue through `node`. Both clients get `client_id`, and so the same home.
    pub fn start(launcher: &Launcher, node: SocketAddr, client_id: &str, mode: Mode) -> Result<Self> {
        let queue = Queue::create(node, PARTITIONS)?;
        let partitions = leaders(&queue)?.into_iter().zip(0..).collect();
        let producer = launcher.producer(client_id, &queue)?;
        let mut crew = Crew::new(launcher, queue, mode);
        crew.hire(client_id)?;
        let (next_due, trips, errors) = (Some(Instant::now()), Vec::new(), Vec::new());
        Ok(Self {
            crew,
            partitions,
            interval: INTERVAL,
            producer,
            next_due,
            trips,
            confirmed: 0,
            arrived: 0,
            errors,
        })
    }

    pub fn stop_sending(&mut self) {
        self.next_due = None;
    }

    /// Whether a record sent after `time` has arrived, and every one before it.
    pub fn has_passed(&self, time: Instant) -> bool {
        self.trips[..self.first_missing()].last().is_some_and(|trip| trip.sent > time)
    }

    fn first_missing(&self) -> usize {
        self.trips.iter().take_while(|trip| trip.arrived.is_some()).count()
    }

    /// Whether every record has been confirmed to the producer and delivered, or else refused.
    pub fn is_drained(&self) -> bool {
        self.confirmed.min(self.arrived) + self.errors.len() >= self.trips.len()
    }

    /// The records that were sent in `period`.
    pub fn trips(&self, period: impl RangeBounds<Instant>) -> impl Iterator<Item = &Trip> {
        self.trips.iter().filter(move |trip| period.contains(&trip.sent))
    }

    pub fn tally(&self) -> Tally {
        Tally { produce_errors: self.errors.clone(), ..self.crew.tally() }
    }

    pub(super) fn progress(&self) -> String {
        let (sent, missing) = (self.trips.len(), self.first_missing());
        format!("{sent} sent, {} confirmed, {} arrived, all below {missing}", self.confirmed, self.arrived)
    }

    /// Like [`Crew::dismiss`], with the producer.
    pub fn dismiss(&mut self) -> Result<()> {
        self.producer.finish()?;
        self.crew.dismiss()
    }

    pub(super) fn step(&mut self) -> Result<()> {
        let now = Instant::now();
        let has_room = self.trips.len() < self.arrived + self.errors.len() + MAX_UNDER_WAY;
        if let Some(due) = self.next_due.filter(|&due| due <= now && has_room) {
            let number = self.trips.len();
            let partition = self.partitions.values().nth(number % self.partitions.len());
            self.producer.send(*partition.expect("the remainder is in range"), &number.to_string())?;
            self.trips.push(Trip { sent: now, arrived: None });
            self.next_due = Some((due + self.interval).max(now));
        }
        while let Some(event) = self.producer.poll(Duration::ZERO)? {
            match event {
                Event::Failed(reason) => self.errors.push(reason),
                _ => self.confirmed += 1,
            }
        }

        let known = self.crew.holds().len();
        self.crew.step()?;
        for hold in &self.crew.holds()[known..] {
            let trip = &mut self.trips[hold.delivery.record.value.parse::<usize>()?];
            if trip.arrived.is_none() {
                trip.arrived = Some(hold.from);
                self.arrived += 1;
            }
        }
        Ok(())
    }
}
