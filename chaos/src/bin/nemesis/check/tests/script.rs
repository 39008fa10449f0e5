//! Writes small histories, on one partition, with a millisecond between events.

use crate::check::{Promise, check};
use crate::faults::{Fault, Kind};
use crate::history::*;

pub const LOCK: Micros = 5 * SECOND;
pub const LIMIT: i16 = 3;
pub const REJECTED: &str = "Offset rejected by client.";
pub const EXHAUSTED: &str = "Offset delivery count exceeded the threshold.";

pub fn unknown() -> Outcome {
    Outcome::Unknown("reset".into())
}

pub fn failed() -> Outcome {
    Outcome::Failed("refused".into())
}

/// Of the record that every script begins with.
pub fn delivery(count: i16) -> Delivery {
    Delivery { partition: 0, offset: 0, count, value: "job".into() }
}

pub struct Script {
    events: Vec<Event>,
    now: Micros,
    /// What the healed cluster will show. At first: the one record, finished, on two nodes.
    pub end: Observation,
}

impl Script {
    pub fn new() -> Self {
        let mut script = Self { events: Vec::new(), now: 0, end: Observation::default() };
        script.add(Fact::Setup(Setup { seed: 0, nodes: 2, lock: LOCK, delivery_limit: LIMIT }));
        script.add(Fact::Settled).produce("job", Outcome::Stored { first_offset: 0 }).stores(&["job"]);
        script.end.starts = vec![1];
        script
    }

    pub fn add(&mut self, fact: Fact) -> &mut Self {
        self.events.push(Event { at: self.now, fact });
        self.wait(1000)
    }

    pub fn wait(&mut self, time: Micros) -> &mut Self {
        self.now += time;
        self
    }

    /// A call to node 1, which takes `time`.
    pub fn slow_call(&mut self, actor: &str, call: Call, time: Micros, outcome: Outcome) -> &mut Self {
        let id = self.now;
        self.add(Fact::Invoked { id, actor: actor.into(), node: Some(1), call });
        self.wait(time).add(Fact::Returned { id, outcome })
    }

    pub fn produce(&mut self, value: &str, outcome: Outcome) -> &mut Self {
        self.slow_call("producer", Call::Produce { partition: 0, values: vec![value.into()] }, 0, outcome)
    }

    pub fn fetch(&mut self, actor: &str, count: i16) -> &mut Self {
        self.slow_call(actor, Call::Fetch, 0, Outcome::Delivered(vec![delivery(count)]))
    }

    pub fn try_ack(&mut self, actor: &str, verdict: Verdict, outcome: Outcome) -> &mut Self {
        self.slow_call(actor, Call::Acknowledge { verdict, partition: 0, offsets: vec![0] }, 0, outcome)
    }

    pub fn ack(&mut self, actor: &str, verdict: Verdict) -> &mut Self {
        self.try_ack(actor, verdict, Outcome::Acknowledged)
    }

    /// Fetches and accepts.
    pub fn finish(&mut self, actor: &str, count: i16) -> &mut Self {
        self.fetch(actor, count).ack(actor, Verdict::Accept)
    }

    /// Begins a fault on node 2, which lasts until [`Self::heal`].
    pub fn fault(&mut self, kind: Kind) -> &mut Self {
        self.add(Fact::FaultBegan { id: kind as u64, fault: Fault { kind, nodes: vec![2], amount: 0 } })
    }

    pub fn heal(&mut self, kind: Kind) -> &mut Self {
        self.add(Fact::FaultEnded { id: kind as u64 })
    }

    pub fn exit(&mut self, clean: bool, last_words: &str) -> &mut Self {
        self.add(Fact::Exited { node: 2, clean, last_words: last_words.into() })
    }

    pub fn stores(&mut self, values: &[&str]) -> &mut Self {
        let logs: Logs = vec![(0..).zip(values.iter().map(ToString::to_string)).collect()];
        self.end.replicas = [(1, logs.clone()), (2, logs)].into();
        self
    }

    pub fn dies(&mut self, count: i16, cause: &str) -> &mut Self {
        self.end.letters.push(Letter { last: delivery(count), cause: cause.into() });
        self
    }

    /// Asserts that exactly these promises are broken.
    #[track_caller]
    pub fn breaks(&mut self, expected: &[Promise]) {
        self.add(Fact::Observed(Observation { began: self.now, ..self.end.clone() }));
        self.breaks_unobserved(expected);
    }

    #[track_caller]
    pub fn breaks_unobserved(&self, expected: &[Promise]) {
        let violations = check(&self.events).unwrap();
        let mut broken: Vec<_> = violations.iter().map(|violation| violation.promise).collect();
        broken.dedup();
        assert_eq!(broken, expected, "{violations:#?}");
    }
}
