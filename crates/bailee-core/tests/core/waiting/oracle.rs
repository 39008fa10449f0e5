//! When each record of one partition may, and must, be on offer to one group.

use std::collections::HashSet;

use bailee_proto::{Ack, GroupRules};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    New,
    Redriven,
    /// Jitter decides where between the two times.
    Retrying {
        earliest_ms: u64,
        latest_ms: u64,
    },
    /// The same, but no change of the rules moves it.
    Asked {
        earliest_ms: u64,
        latest_ms: u64,
    },
    Held {
        deadline_ms: u64,
    },
    Dead,
    Gone,
}

#[derive(Clone, Copy, Debug)]
pub struct Record {
    /// 0 for none, like the next field.
    pub key: u64,
    pub due_ms: u64,
    pub appended_ms: u64,
    pub count: u32,
    /// The log index of its latest delivery.
    pub granted_in: u64,
    pub state: State,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Offer {
    Forbidden,
    Allowed,
    Required,
}

#[derive(Default)]
pub struct Oracle {
    pub records: Vec<Record>,
    pub rules: GroupRules,
}

impl Record {
    pub fn is_unfinished(&self) -> bool {
        !matches!(self.state, State::Dead | State::Gone)
    }

    pub fn acknowledge(&mut self, ack: Ack, rules: &GroupRules, now_ms: u64) {
        self.state = match ack {
            Ack::Accept => State::Gone,
            Ack::Release if self.count < rules.delivery_limit => {
                let (earliest_ms, latest_ms) = retry(rules, self.count, now_ms);
                State::Retrying { earliest_ms, latest_ms }
            }
            _ => State::Dead,
        };
    }
}

fn retry(rules: &GroupRules, count: u32, now_ms: u64) -> (u64, u64) {
    let cap = rules.backoff_max_ms.max(rules.backoff_ms);
    let wait_ms = u64::from((1..count).fold(rules.backoff_ms, |wait_ms, _| cap.min(wait_ms * 2)));
    (now_ms + wait_ms, now_ms + wait_ms * 5 / 4)
}

impl Oracle {
    pub fn offers(&self, now_ms: u64) -> Vec<Offer> {
        let mut busy_keys = HashSet::new();
        let offer = |record: &Record| {
            let is_first = record.key == 0 || !record.is_unfinished() || busy_keys.insert(record.key);
            let delayed_ms = record.appended_ms + u64::from(self.rules.delay_ms);
            let surely_due_ms = record.due_ms.max(delayed_ms + u64::from(self.rules.delay_ms > 0));
            let (earliest_ms, latest_ms) = match record.state {
                _ if self.rules.paused || (self.rules.ordered && !is_first) => return Offer::Forbidden,
                State::New => (record.due_ms.max(delayed_ms), surely_due_ms),
                State::Redriven => (0, surely_due_ms),
                State::Retrying { earliest_ms, latest_ms } | State::Asked { earliest_ms, latest_ms } => {
                    (earliest_ms, latest_ms)
                }
                _ => return Offer::Forbidden,
            };
            [Offer::Forbidden, Offer::Allowed, Offer::Required]
                [usize::from(now_ms >= earliest_ms) + usize::from(now_ms >= latest_ms)]
        };
        self.records.iter().map(offer).collect()
    }

    pub fn expire(&mut self, now_ms: u64) {
        for record in &mut self.records {
            if matches!(record.state, State::Held { deadline_ms } if deadline_ms <= now_ms) {
                record.acknowledge(Ack::Release, &self.rules, now_ms);
            }
        }
    }

    /// No retry then waits longer than one that began now.
    pub fn set_rules(&mut self, rules: GroupRules, now_ms: u64) {
        let is_lower =
            rules.backoff_ms < self.rules.backoff_ms || rules.backoff_max_ms < self.rules.backoff_max_ms;
        for record in &mut self.records {
            if let State::Retrying { earliest_ms, latest_ms } = &mut record.state {
                let afresh = retry(&rules, record.count, now_ms);
                *earliest_ms = afresh.0.min(*earliest_ms);
                *latest_ms = if is_lower { afresh.1.min(*latest_ms) } else { *latest_ms };
            }
        }
        self.rules = rules;
    }

    pub fn count(&self, chosen: impl Fn(&Record) -> bool) -> u64 {
        self.records.iter().filter(|record| chosen(record)).count() as u64
    }
}
