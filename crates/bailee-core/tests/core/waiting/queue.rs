//! One group on one partition, where every answer is held against the oracle.

use std::ops::Range;

use bailee_core::ShareMachine;
use bailee_core::share::{Arrivals, batch_holding};
use bailee_proto::{
    Ack, AckRange, Acquire, Admit, AdmittedBatch, Append, Budget, Expire, GroupId, GroupRules, HolderId,
    OpenPartitions, OpenWindows, PartitionAcks, PartitionId, Receipt, Session, SetRules, SettleDead, Stamp,
    TopicId, Trim, Trimmer, WindowKey, Work, Worked,
};

use super::oracle::{Offer, Oracle, Record, State};
use crate::commands::{EARLIEST, append};
use crate::replica::Replica;

pub const GROUP: GroupId = GroupId { id: 1 };
const PARTITION: PartitionId = PartitionId { topic: TopicId { high: 0, low: 1 }, index: 0 };
pub const WINDOW: WindowKey = WindowKey { group: GROUP, partition: PARTITION };
pub const SESSION: Session = Session { group: GROUP, holder: HolderId { id: 1 }, token: 1, restarted: 1 };
pub const EVERYTHING: Budget = Budget {
    records: u32::MAX,
    bytes: u32::MAX,
    exact: false,
    cohort_records: 500,
    fairness: None,
    metered: false,
};

#[derive(Default)]
pub struct Queue {
    pub replica: Replica<ShareMachine>,
    pub oracle: Oracle,
    /// Of every delivery so far.
    pub receipts: Vec<Receipt>,
    start_offset: u64,
}

impl Queue {
    pub fn new(rules: GroupRules) -> Self {
        let mut queue = Self::default();
        queue.replica.now_ms = 1000;
        queue.replica.post(OpenPartitions { partitions: vec![PARTITION] });
        let rules = GroupRules { start: Some(EARLIEST), ..rules };
        queue.replica.post(OpenWindows { group: GROUP, rules, topic: PARTITION.topic });
        queue.oracle.rules = rules;
        queue
    }

    /// One batch, of a key and a due time for each record.
    pub fn append(&mut self, records: impl IntoIterator<Item = (u64, u64)>) {
        let appended_ms = self.replica.now_ms;
        let record =
            |(key, due_ms)| Record { key, due_ms, appended_ms, count: 0, granted_in: 0, state: State::New };
        let records: Vec<_> = records.into_iter().map(record).collect();
        let latest_due_ms = records.iter().map(|record| record.due_ms).max().filter(|&due_ms| due_ms > 0);
        self.replica.call(Append { latest_due_ms, ..append(PARTITION, records.len() as u32) }).unwrap();
        self.oracle.records.extend(records);
    }

    /// What the leader would submit now.
    pub fn next_admit(&self) -> Option<Admit> {
        let machine = self.replica.machine();
        let admission = machine.next_admission(&self.replica.rows, WINDOW).unwrap();
        assert_eq!(machine.admitting().next(), admission.as_ref().map(|it| it.window));
        let admission = admission?;
        let batches = admission.batches.iter().map(|row| {
            let (batch, wanted) = (row.batch.offsets(), &admission.offsets);
            let records = self.records(batch.start.max(wanted.start)..batch.end.min(wanted.end));
            AdmittedBatch {
                records: records.len() as u32,
                appended_wall_ms: row.appended_wall_ms,
                due_ms: records.iter().filter_map(|it| row.latest_due_ms.and(Some(it.due_ms))).collect(),
                key_hashes: records.iter().filter(|_| admission.needs_keys).map(|it| it.key).collect(),
            }
        });
        Some(Admit { window: WINDOW, first_offset: admission.offsets.start, batches: batches.collect() })
    }

    pub fn admit_all(&mut self) {
        while let Some(admit) = self.next_admit() {
            // It may be empty, if the record that a review had come to was finished and trimmed since.
            self.replica.call(admit.clone()).unwrap();
            assert_ne!(self.next_admit(), Some(admit), "a batch to be admitted is gone");
        }
    }

    /// Returns the offsets that were granted.
    pub fn acquire(&mut self, budget: Budget) -> Vec<u64> {
        let now_ms = self.replica.now_ms;
        let now = Stamp { lock_ms: now_ms, wall_ms: now_ms };
        let foreseen = !self.replica.machine().acquirable(GROUP, &Arrivals::default(), now).is_empty();
        let acquire = Acquire { number: self.replica.index, partitions: vec![PARTITION], budget };
        let worked = self.work(Vec::new(), Some(acquire));
        let foreseen = foreseen && (budget.metered || self.oracle.rules.rate_limit == 0);
        assert_eq!(foreseen, !worked.grants.is_empty(), "the leader would sleep, or spin");
        let (offers, mut granted) = (self.oracle.offers(now_ms), Vec::new());
        for (grant, range) in
            worked.grants.iter().flat_map(|it| it.ranges.iter().map(move |range| (it, range)))
        {
            let (holder, delivery_count, log_index) = (SESSION.holder, range.delivery_count, range.log_index);
            self.receipts.push(Receipt {
                window: WINDOW,
                holder,
                offsets: range.offsets().into(),
                delivery_count,
                log_index,
            });
            for offset in range.offsets() {
                let record = &mut self.oracle.records[offset as usize];
                assert_ne!(offers[offset as usize], Offer::Forbidden, "{offset} at {now_ms}: {record:?}");
                assert!(grant.batches.iter().any(|batch| batch.offsets().contains(&offset)));
                (record.count, record.granted_in) = (record.count + 1, self.replica.index);
                record.state = State::Held { deadline_ms: now_ms + u64::from(worked.lock_ms) };
                assert_eq!(range.delivery_count, record.count);
                granted.push(offset);
            }
        }
        granted
    }

    /// Acquires until there is nothing more, and checks that nothing is kept back without a reason.
    pub fn acquire_all(&mut self) -> Vec<u64> {
        let mut granted = Vec::new();
        loop {
            self.admit_all();
            match self.acquire(EVERYTHING) {
                more if more.is_empty() => break,
                more => granted.extend(more),
            }
        }
        if self.held().len() < self.oracle.rules.max_locks as usize {
            let stalled =
                self.oracle.offers(self.replica.now_ms).iter().position(|&it| it == Offer::Required);
            assert_eq!(stalled.map(|at| (at, format!("{:?}", self.oracle.records[at]))), None);
        }
        granted
    }

    pub fn held(&self) -> Vec<u64> {
        let records = (0..).zip(&self.oracle.records);
        records.filter(|(_, record)| matches!(record.state, State::Held { .. })).map(|(at, _)| at).collect()
    }

    pub fn acknowledge(&mut self, acks: impl IntoIterator<Item = (u64, Ack)>) {
        let mut ranges = Vec::<AckRange>::new();
        for (offset, ack) in acks {
            self.oracle.records[offset as usize].acknowledge(ack, &self.oracle.rules, self.replica.now_ms);
            match ranges.last_mut().filter(|last| last.end == offset && last.ack() == ack) {
                Some(last) => last.end += 1,
                None => ranges.push(AckRange { first: offset, end: offset + 1, ack: ack.into() }),
            }
        }
        // The holder repeats itself, as after a failover.
        for _ in 0..2 {
            assert_eq!(self.work(ranges.clone(), None).refused_acks, []);
        }
    }

    /// Accepting a record that is not held succeeds only if it is gone already.
    pub fn accept_unheld(&mut self, offset: u64) {
        let state = self.oracle.records[offset as usize].state;
        if !matches!(state, State::Held { .. }) {
            let accept = AckRange { first: offset, end: offset + 1, ack: Ack::Accept.into() };
            assert_eq!(self.work(vec![accept], None).refused_acks.is_empty(), state == State::Gone);
        }
    }

    pub fn wait(&mut self, ms: u64) {
        self.replica.now_ms += ms;
        self.replica.call(Expire {}).unwrap();
        self.oracle.expire(self.replica.now_ms);
    }

    pub fn set_rules(&mut self, rules: GroupRules) {
        self.replica.post(SetRules { group: GROUP, rules });
        self.oracle.set_rules(rules, self.replica.now_ms);
    }

    pub fn settle_dead(&mut self, offsets: Range<u64>, redrive: bool) {
        let (mut settled, mut first) = (0, Some(offsets.start));
        while let Some(from) = first {
            let settle = SettleDead { window: WINDOW, offsets: (from..offsets.end).into(), redrive };
            let answer = self.replica.call(settle).unwrap();
            (settled, first) = (settled + answer.records, answer.resume_at);
        }
        for record in &mut self.oracle.records[offsets.start as usize..offsets.end as usize] {
            if record.state == State::Dead {
                (record.count, record.state) = (0, if redrive { State::Redriven } else { State::Gone });
                settled -= 1;
            }
        }
        assert_eq!(settled, 0);
    }

    pub fn trim(&mut self, before: u64, by: Trimmer) {
        let trimmed = self.replica.call(Trim { partition: PARTITION, before, by: by.into() }).unwrap();
        let first = if by == Trimmer::Operator { 0 } else { self.start_offset };
        self.start_offset = trimmed.start_offset;
        let mut lost = 0;
        for offset in first..before.min(self.start_offset) {
            let record = &mut self.oracle.records[offset as usize];
            lost += u64::from(record.is_unfinished());
            if record.is_unfinished() || by == Trimmer::Operator {
                record.state = State::Gone;
            }
        }
        assert_eq!(trimmed.unfinished.iter().map(|missed| missed.records).sum::<u64>(), lost);
        assert!(lost == 0 || by != Trimmer::DefaultRetention);
    }

    pub fn check_progress(&self) {
        let (window, end) = (self.replica.machine().window(WINDOW).unwrap(), self.oracle.records.len());
        let first = self.oracle.records.iter().position(Record::is_unfinished).unwrap_or(end);
        assert_eq!(window.start_offset(), first as u64);
        assert_eq!(window.unfinished(end as u64), self.oracle.count(Record::is_unfinished));
    }

    pub fn is_stored(&self, offset: u64) -> bool {
        batch_holding(&self.replica.rows, PARTITION, offset).unwrap().is_some()
    }

    fn records(&self, offsets: Range<u64>) -> &[Record] {
        &self.oracle.records[offsets.start as usize..offsets.end as usize]
    }

    fn work(&mut self, ranges: Vec<AckRange>, acquire: Option<Acquire>) -> Worked {
        let acks = acquire.is_none().then_some(PartitionAcks { partition: PARTITION, ranges });
        self.replica
            .call(Work { session: SESSION, acks: acks.into_iter().collect(), acquire, ..Work::default() })
            .unwrap()
    }
}
