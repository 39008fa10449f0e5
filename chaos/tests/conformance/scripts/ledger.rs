//! What the answers so far say about each record and session.
//!
//! It predicts nothing. The generator reads it to aim its steps, and an allowance to tell whether
//! its situation has arisen.

use std::collections::BTreeSet;
use std::ops::Range;

use super::answer::Answer;
use super::step::{ACCEPT, Epoch, MemberIndex, Plan, RELEASE, RENEW, Share, Step};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Available { released_by: Option<MemberIndex> },
    Held(MemberIndex),
    Accepted,
    Dead,
}

#[derive(Clone, Copy, Debug)]
pub struct Record {
    pub state: State,
    pub count: i16,
}

impl Record {
    const NEW: Self = Self { state: State::Available { released_by: None }, count: 0 };

    pub fn is_available(&self) -> bool {
        matches!(self.state, State::Available { .. })
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.state, State::Accepted | State::Dead)
    }

    fn acknowledge(&mut self, ack: i8, holder: MemberIndex, delivery_limit: i16) {
        match ack {
            RENEW => {}
            ACCEPT => self.state = State::Accepted,
            RELEASE => self.give_back(Some(holder), delivery_limit),
            _ => self.state = State::Dead,
        }
    }

    fn give_back(&mut self, released_by: Option<MemberIndex>, delivery_limit: i16) {
        self.state = if self.count < delivery_limit { State::Available { released_by } } else { State::Dead };
    }
}

#[derive(Clone, Debug)]
pub struct Partition {
    /// By offset, deleted ones too.
    records: Vec<Record>,
    pub batches: Vec<Range<i64>>,
    pub log_start: i64,
    /// The log's start when a fetch last ran into deleted records, which is how Kafka learns of it.
    pub noticed_start: i64,
}

impl Partition {
    pub fn record(&self, offset: i64) -> Option<&Record> {
        self.records.get(usize::try_from(offset).ok()?)
    }

    pub fn state(&self, offset: i64) -> Option<State> {
        self.record(offset).map(|record| record.state)
    }

    pub fn log_end(&self) -> i64 {
        self.records.len() as i64
    }

    pub fn offsets(&self, wanted: impl Fn(&Record) -> bool) -> Vec<i64> {
        (0..).zip(&self.records).filter(|(_, record)| wanted(record)).map(|(offset, _)| offset).collect()
    }

    pub fn held_by(&self, member: MemberIndex) -> Vec<i64> {
        self.offsets(|record| record.state == State::Held(member))
    }

    /// The lowest unfinished offset that is still in the log.
    pub fn start(&self) -> i64 {
        self.unfinished_from(self.log_start).first().copied().unwrap_or(self.log_end())
    }

    pub fn unfinished_from(&self, first: i64) -> Vec<i64> {
        self.offsets(|record| !record.is_finished()).into_iter().filter(|&offset| offset >= first).collect()
    }

    pub fn has_unnoticed_deletion(&self) -> bool {
        self.offsets(Record::is_available).iter().any(|it| (self.noticed_start..self.log_start).contains(it))
    }

    /// One past the highest offset ever delivered.
    pub fn end(&self) -> i64 {
        self.offsets(|record| record.count > 0).last().map_or(0, |last| last + 1)
    }
}

#[derive(Clone, Debug)]
pub struct Ledger {
    pub plan: Plan,
    partitions: Vec<Partition>,
    /// For each member, the partitions of its session if it has one.
    pub sessions: Vec<Option<BTreeSet<i32>>>,
}

impl Ledger {
    pub fn new(plan: &Plan) -> Self {
        let records = vec![Record { state: State::Accepted, count: 1 }];
        let partition = Partition { records, batches: Vec::new(), log_start: 0, noticed_start: 0 };
        Self {
            plan: plan.clone(),
            partitions: vec![partition; plan.partitions as usize],
            sessions: vec![None; plan.members],
        }
    }

    pub fn partition(&self, index: i32) -> &Partition {
        &self.partitions[index as usize]
    }

    /// The partitions that the member's session has once `share` is taken in.
    pub fn session_after(&self, share: &Share) -> BTreeSet<i32> {
        let known = self.sessions[share.member].clone().filter(|_| share.epoch != Epoch::Open);
        let mut session = known.unwrap_or_default();
        if let Some(fetch) = share.fetch.as_ref().filter(|_| share.epoch != Epoch::Close) {
            session.extend(fetch.add.iter().chain(share.acks.keys()));
            session.retain(|index| !fetch.forget.contains(index));
        }
        session
    }

    pub fn note(&mut self, step: &Step, answer: &Answer) {
        match *step {
            Step::Produce { partition, records } => {
                let partition = &mut self.partitions[partition as usize];
                partition.batches.push(partition.log_end()..partition.log_end() + records);
                partition.records.extend((0..records).map(|_| Record::NEW));
            }
            Step::DeleteRecords { partition, .. } if answer.partitions[&partition].error == 0 => {
                self.partitions[partition as usize].log_start = answer.partitions[&partition].offset;
            }
            Step::Share(ref share) if answer.error == 0 => self.note_share(share, answer),
            _ => {}
        }
    }

    fn note_share(&mut self, share: &Share, answer: &Answer) {
        let (member, limit) = (share.member, self.plan.delivery_limit);
        let session = self.session_after(share);
        let is_reading = share.fetch.as_ref().is_some_and(|fetch| fetch.max_records > 0);
        for (index, partition) in (0..).zip(&mut self.partitions) {
            let outcome = answer.partitions.get(&index).cloned().unwrap_or_default();
            let mut acks = Vec::new();
            if outcome.ack_error == Some(0) {
                acks.extend(share.acks[&index].iter().flat_map(|batch| batch.below(partition.log_end())));
            }
            for (offset, ack) in acks {
                if partition.state(offset) == Some(State::Held(member)) {
                    partition.records[offset as usize].acknowledge(ack, member, limit);
                }
            }
            if session.contains(&index) && share.epoch == Epoch::Close {
                for offset in partition.held_by(member) {
                    partition.records[offset as usize].give_back(None, limit);
                }
            } else if session.contains(&index) && is_reading && partition.has_unnoticed_deletion() {
                partition.noticed_start = partition.log_start;
            }
            for (offset, count) in outcome.grant.records() {
                partition.records[offset as usize] = Record { state: State::Held(member), count };
            }
        }
        self.sessions[member] = (share.epoch != Epoch::Close).then_some(session);
    }
}
