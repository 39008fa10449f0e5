//! A history, arranged for the rules: calls with their outcomes, and each record's story.

use std::collections::{BTreeMap, HashMap};
use std::fmt;

use anyhow::{Context, Result, bail};
use bailee_rig::NodeId;

use crate::faults::Fault;
use crate::history::{Call, Delivery, Event, Fact, Logs, Micros, Observation, Outcome, Setup, Verdict};

const NEVER: Micros = Micros::MAX;

#[derive(Clone, Copy)]
pub struct Op<'a> {
    pub actor: &'a str,
    pub node: Option<NodeId>,
    pub call: &'a Call,
    pub began: Micros,
    pub ended: Micros,
    pub outcome: Option<&'a Outcome>,
}

impl Op<'_> {
    pub fn is_confirmed(&self) -> bool {
        matches!(self.outcome, Some(Outcome::Stored { .. } | Outcome::Delivered(_) | Outcome::Acknowledged))
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.outcome, Some(Outcome::Failed(_)))
    }

    pub fn may_act_after(&self, time: Micros) -> bool {
        !self.has_failed() && (!self.is_confirmed() || self.ended > time)
    }
}

/// A delivery that a worker saw.
pub struct Handout<'a> {
    pub actor: &'a str,
    /// When its fetch began, which a stock client does not tell.
    pub asked: Option<Micros>,
    pub got: Micros,
    pub delivery: &'a Delivery,
}

impl fmt::Display for Handout<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Delivery { partition, offset, count, .. } = self.delivery;
        write!(formatter, "{} got {partition}@{offset} with count {count} at {}", self.actor, Time(self.got))
    }
}

pub struct Time(pub Micros);

impl fmt::Display for Time {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:.3} s", self.0 as f64 / 1e6)
    }
}

#[derive(Default)]
pub struct Story<'a> {
    pub handouts: Vec<Handout<'a>>,
    acks: Vec<(Verdict, Op<'a>)>,
}

impl<'a> Story<'a> {
    /// Those that did not fail.
    pub fn acks(&self, wanted: Verdict) -> impl Iterator<Item = &Op<'a>> {
        self.acks.iter().filter(move |(verdict, op)| *verdict == wanted && !op.has_failed()).map(|(_, op)| op)
    }
}

pub struct Span<'a> {
    pub fault: &'a Fault,
    pub began: Micros,
    pub ended: Micros,
}

pub struct Index<'a> {
    pub setup: Setup,
    pub events: &'a [Event],
    /// In the order in which they began, like `faults`.
    pub ops: Vec<Op<'a>>,
    pub faults: Vec<Span<'a>>,
    /// By partition and offset.
    pub stories: BTreeMap<(i32, i64), Story<'a>>,
    /// The attempts to produce each value.
    pub produces: HashMap<&'a str, Vec<Op<'a>>>,
    pub observation: Option<&'a Observation>,
    deaths: HashMap<&'a str, Micros>,
}

impl<'a> Index<'a> {
    pub fn new(events: &'a [Event]) -> Result<Self> {
        let Some(&Event { fact: Fact::Setup(setup), .. }) = events.first() else {
            bail!("a history begins with its setup");
        };
        let (ops, faults, stories, produces, observation, deaths) = Default::default();
        let mut index = Self { setup, events, ops, faults, stories, produces, observation, deaths };
        let (mut open_ops, mut open_faults) = (HashMap::new(), HashMap::new());
        for &Event { at, ref fact } in events {
            match fact {
                Fact::Invoked { id, actor, node, call } => {
                    open_ops.insert(id, index.ops.len());
                    index.ops.push(Op { actor, node: *node, call, began: at, ended: NEVER, outcome: None });
                }
                Fact::Returned { id, outcome } => {
                    let op =
                        &mut index.ops[open_ops.remove(id).context("a call returns without its start")?];
                    (op.ended, op.outcome) = (at, Some(outcome));
                }
                Fact::FaultBegan { id, fault } => {
                    open_faults.insert(id, index.faults.len());
                    index.faults.push(Span { fault, began: at, ended: NEVER });
                }
                Fact::FaultEnded { id } => {
                    index.faults[open_faults.remove(id).context("a fault ends without its start")?].ended =
                        at;
                }
                Fact::Received { actor, delivery } => {
                    index.hand_out(Handout { actor, asked: None, got: at, delivery })
                }
                Fact::Ended { actor } => drop(index.deaths.insert(actor, at)),
                Fact::Observed(observation) => index.observation = Some(observation),
                _ => {}
            }
        }
        index.ops.clone().into_iter().for_each(|op| index.file(op));
        Ok(index)
    }

    fn file(&mut self, op: Op<'a>) {
        match (op.call, op.outcome) {
            (Call::Produce { values, .. }, _) => {
                values.iter().for_each(|value| self.produces.entry(value).or_default().push(op));
            }
            (Call::Fetch, Some(Outcome::Delivered(deliveries))) => {
                for delivery in deliveries {
                    self.hand_out(Handout {
                        actor: op.actor,
                        asked: Some(op.began),
                        got: op.ended,
                        delivery,
                    });
                }
            }
            (Call::Fetch, _) => {}
            (Call::Acknowledge { verdict, partition, offsets }, _) => {
                for &offset in offsets {
                    self.stories.entry((*partition, offset)).or_default().acks.push((*verdict, op));
                }
            }
        }
    }

    fn hand_out(&mut self, handout: Handout<'a>) {
        let place = (handout.delivery.partition, handout.delivery.offset);
        self.stories.entry(place).or_default().handouts.push(handout);
    }

    pub fn death_of(&self, actor: &str) -> Micros {
        self.deaths.get(actor).copied().unwrap_or(NEVER)
    }

    /// When the last observation began, or else the end of the history.
    pub fn end(&self) -> Micros {
        self.observation.map_or(self.events[self.events.len() - 1].at, |seen| seen.began)
    }

    /// The topic in the end, by the first node that served it.
    pub fn logs(&self) -> Option<&'a Logs> {
        self.observation?.replicas.values().next()
    }

    pub fn stored(&self) -> impl Iterator<Item = ((i32, i64), &'a str)> {
        let logs = (0..).zip(self.logs().into_iter().flatten());
        logs.flat_map(|(partition, log)| {
            log.iter().map(move |(&offset, value)| ((partition, offset), &**value))
        })
    }

    pub fn stored_at(&self, partition: i32, offset: i64) -> Option<&'a str> {
        Some(self.logs()?.get(partition as usize)?.get(&offset)?)
    }

    pub fn handouts(&self) -> impl Iterator<Item = &Handout<'a>> {
        self.stories.values().flat_map(|story| &story.handouts)
    }
}
