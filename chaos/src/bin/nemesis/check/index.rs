//! A history, arranged for the rules: calls with their outcomes, and each record's story.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::ops::Range;

use anyhow::{Context, Result, bail};
use bailee_rig::NodeId;

use super::settings::{Change, Changes};
use crate::faults::Fault;
use crate::history::{
    Call, Delivery, Event, Fact, Letter, Logs, Mark, Micros, Observation, Outcome, Setup, Verdict,
};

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

    /// A raw worker's call that may have cost it a grant or its session.
    pub fn has_stumbled(&self) -> bool {
        let is_a_workers = matches!(self.call, Call::Fetch | Call::Acknowledge { .. });
        is_a_workers && self.node.is_some() && !self.is_confirmed() && !self.has_failed()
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
    /// A fetch may bring what an earlier one was granted, or what its worker already held. So this
    /// is the worker's first call, or for count 1 its last fetch that brought any of the partition.
    locked_after: Micros,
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

/// A record has a second life if it is redriven.
#[derive(Clone, Copy, PartialEq)]
pub enum Life {
    First,
    Second,
}

#[derive(Default)]
pub struct Story<'a> {
    pub handouts: Vec<Handout<'a>>,
    /// When a listing first showed it.
    pub seen_dead: Option<Micros>,
    pub redrive: Option<Op<'a>>,
    pub discard: Option<Op<'a>>,
    /// In the order of its lives.
    pub letters: Vec<&'a Letter>,
    acks: Vec<(Verdict, Op<'a>)>,
}

impl<'a> Story<'a> {
    /// Those that did not fail.
    pub fn acks(&self, wanted: Verdict) -> impl Iterator<Item = &Op<'a>> {
        self.acks.iter().filter(move |(verdict, op)| *verdict == wanted && !op.has_failed()).map(|(_, op)| op)
    }

    pub fn lives(&self) -> usize {
        1 + usize::from(self.redrive.is_some())
    }

    /// None if it could be either.
    pub fn life_of(&self, handout: &Handout) -> Option<Life> {
        match self.redrive {
            Some(_) if handout.asked > self.seen_dead => Some(Life::Second),
            Some(redrive) if handout.got >= redrive.began => None,
            _ => Some(Life::First),
        }
    }

    /// Every two handouts of one life, both ways round.
    pub fn pairs(&self) -> impl Iterator<Item = (&Handout<'a>, &Handout<'a>)> {
        let all = self.handouts.iter().flat_map(|a| self.handouts.iter().map(move |b| (a, b)));
        all.filter(|&(a, b)| {
            !std::ptr::eq(a, b) && self.life_of(a).is_some() && self.life_of(a) == self.life_of(b)
        })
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
    pub marks: HashMap<&'a str, &'a Mark>,
    pub changes: Changes,
    deaths: HashMap<&'a str, Micros>,
    /// When each actor's calls began that may have cost it its session.
    stumbles: HashMap<&'a str, Vec<Micros>>,
}

/// When an actor first called, and when it last asked for records of each partition and got some.
struct Fetches {
    first: Micros,
    last: HashMap<i32, Micros>,
}

impl<'a> Index<'a> {
    pub fn new(events: &'a [Event]) -> Result<Self> {
        let Some(&Event { fact: Fact::Setup(setup), .. }) = events.first() else {
            bail!("a history begins with its setup");
        };
        let (ops, faults, stories, produces, observation, deaths) = Default::default();
        let (marks, changes, stumbles) = Default::default();
        let mut index = Self {
            setup,
            events,
            ops,
            faults,
            stories,
            produces,
            observation,
            marks,
            changes,
            deaths,
            stumbles,
        };
        let (mut open_ops, mut open_faults) = (HashMap::new(), HashMap::new());
        for &Event { at, ref fact } in events {
            match fact {
                Fact::Invoked { id, actor, node, call } => {
                    open_ops.insert(id, index.ops.len());
                    index.ops.push(Op { actor, node: *node, call, began: at, ended: NEVER, outcome: None });
                    if let &Call::Configure(rules) = call {
                        index.changes.0.push(Change { rules, began: at, confirmed: None, intact_until: 0 });
                    }
                }
                Fact::Returned { id, outcome } => {
                    let op =
                        &mut index.ops[open_ops.remove(id).context("a call returns without its start")?];
                    (op.ended, op.outcome) = (at, Some(outcome));
                    if let (Call::Configure(_), Some(change)) = (op.call, index.changes.0.last_mut()) {
                        change.confirmed = op.is_confirmed().then_some(at);
                    }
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
                    index.hand_out(Handout { actor, asked: None, got: at, locked_after: 0, delivery })
                }
                Fact::Ended { actor } => drop(index.deaths.insert(actor, at)),
                Fact::Marked { value, mark } => drop(index.marks.insert(value, mark)),
                Fact::RulesIntact { until } => {
                    index.changes.0.last_mut().context("rules are read before any are set")?.intact_until =
                        *until;
                }
                Fact::SeenDead(places) => {
                    for &place in places {
                        index.stories.entry(place).or_default().seen_dead.get_or_insert(at);
                    }
                }
                Fact::Observed(observation) => index.observation = Some(observation),
                _ => {}
            }
        }
        let mut fetches = HashMap::new();
        for op in index.ops.clone() {
            index.file(
                op,
                fetches.entry(op.actor).or_insert_with(|| Fetches { first: op.began, last: HashMap::new() }),
            );
        }
        for letter in index.observation.iter().flat_map(|seen| &seen.letters) {
            index
                .stories
                .entry((letter.last.partition, letter.last.offset))
                .or_default()
                .letters
                .push(letter);
        }
        Ok(index)
    }

    fn file(&mut self, op: Op<'a>, fetches: &mut Fetches) {
        if op.has_stumbled() {
            self.stumbles.entry(op.actor).or_default().push(op.began);
        }
        match (op.call, op.outcome) {
            (Call::Produce { values, .. }, _) => {
                values.iter().for_each(|value| self.produces.entry(value).or_default().push(op));
            }
            (Call::Fetch, Some(Outcome::Delivered(deliveries))) => {
                for delivery in deliveries {
                    let last = fetches.last.get(&delivery.partition).filter(|_| delivery.count == 1);
                    self.hand_out(Handout {
                        actor: op.actor,
                        asked: Some(op.began),
                        got: op.ended,
                        locked_after: *last.unwrap_or(&fetches.first),
                        delivery,
                    });
                }
                fetches.last.extend(deliveries.iter().map(|delivery| (delivery.partition, op.began)));
            }
            (Call::Fetch | Call::Configure(_), _) => {}
            (&Call::Redrive { partition, offset }, _) => {
                self.stories.entry((partition, offset)).or_default().redrive = Some(op);
            }
            (&Call::Discard { partition, offset }, _) => {
                self.stories.entry((partition, offset)).or_default().discard = Some(op);
            }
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

    pub fn has_stumbled(&self, actor: &str, during: Range<Micros>) -> bool {
        self.stumbles.get(actor).is_some_and(|times| times.iter().any(|at| during.contains(at)))
    }

    /// When the first attempt to produce the record began.
    pub fn produced(&self, handout: &Handout) -> Micros {
        self.produces.get(&*handout.delivery.value).map_or(0, |attempts| attempts[0].began)
    }

    /// When the record was locked to this worker at the earliest.
    pub fn granted_after(&self, handout: &Handout) -> Micros {
        self.produced(handout).max(handout.locked_after)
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
