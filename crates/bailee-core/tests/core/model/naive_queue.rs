//! One group's view of one partition, as a record for every offset, changed one offset at a time.

use std::collections::BTreeSet;
use std::ops::Range;

use bailee_proto::{Ack, AckRange, Budget, Cause, GroupRules, HolderId, Reason};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Available {
        released_by: Option<HolderId>,
    },
    Held(Hold),
    /// Or skipped by a group that started later.
    Accepted,
    Dead(Cause),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hold {
    pub holder: HolderId,
    pub deadline_ms: u64,
    pub doubled: bool,
    pub owed: bool,
}

#[derive(Clone, PartialEq)]
pub struct Record {
    pub state: State,
    pub count: u32,
    /// Kafka's tracked range.
    pub cohort: Range<usize>,
}

/// The batch that holds an offset.
#[derive(Clone, Copy)]
pub struct Batch {
    pub first: usize,
    pub bytes: u32,
}

/// Who acts, when, and under which rules.
#[derive(Clone, Copy)]
pub struct Actor {
    pub holder: HolderId,
    pub now_ms: u64,
    pub rules: GroupRules,
}

/// A fetch in progress.
#[derive(Default)]
pub struct Fetch {
    pub budget: Budget,
    /// The member's fair share of the backlog.
    pub share: u64,
    pub records: u64,
    pub bytes: u64,
    pub met_a_batch_too_large: bool,
    /// Of the current partition.
    pub taken: Vec<usize>,
    pub batches: BTreeSet<usize>,
}

/// Every offset that has been delivered or skipped.
pub struct Queue {
    pub records: Vec<Record>,
}

impl Actor {
    pub fn deadline_ms(&self) -> u64 {
        self.now_ms + u64::from(self.rules.lock_ms)
    }
}

impl Record {
    pub fn hold(&self) -> Option<Hold> {
        if let State::Held(hold) = self.state { Some(hold) } else { None }
    }

    pub fn is_available(&self) -> bool {
        matches!(self.state, State::Available { .. })
    }

    pub fn lose_lock(&mut self, rules: &GroupRules, released_by: Option<HolderId>) {
        let exhausted = self.count >= rules.delivery_limit;
        self.state = if exhausted { State::Dead(Cause::Exhausted) } else { State::Available { released_by } };
    }
}

impl Fetch {
    pub fn is_full(&self) -> bool {
        self.records >= self.share.min(self.budget.records.into()) || self.met_a_batch_too_large
    }

    /// Takes one record, if an exact limit and the bytes allow it.
    fn take(&mut self, offset: usize, log: &[Batch]) -> bool {
        let Batch { first, bytes } = log[offset];
        if self.records >= self.share || (self.budget.exact && self.records >= self.budget.records.into()) {
            return false;
        }
        if !self.batches.contains(&first) {
            if self.records > 0 && self.bytes + u64::from(bytes) > u64::from(self.budget.bytes) {
                self.met_a_batch_too_large = true;
                return false;
            }
            self.batches.insert(first);
            self.bytes += u64::from(bytes);
        }
        self.records += 1;
        self.taken.push(offset);
        true
    }
}

impl Queue {
    pub fn room(&self, rules: &GroupRules) -> usize {
        (rules.max_locks as usize).saturating_sub(self.offsets_where(|it| it.hold().is_some()).len())
    }

    pub fn offsets_where(&self, chosen: impl Fn(&Record) -> bool) -> Vec<usize> {
        (0..self.records.len()).filter(|&offset| chosen(&self.records[offset])).collect()
    }

    pub fn acknowledge(&mut self, actor: Actor, ranges: &[AckRange]) -> Result<(), Reason> {
        if ranges.iter().any(|range| range.first >= range.end || !(0..=4).contains(&range.ack))
            || ranges.windows(2).any(|pair| pair[1].first < pair[0].end - 1)
        {
            return Err(Reason::InvalidRequest);
        }
        if ranges.windows(2).any(|pair| pair[1].first < pair[0].end) {
            return Err(Reason::NotHeld);
        }
        let start = self.offsets_where(|it| it.is_available() || it.hold().is_some()).first().copied();
        let mut after = self.records.clone();
        for range in ranges {
            if range.end > after.len() as u64 {
                return Err(if start.is_some() { Reason::InvalidRequest } else { Reason::NotHeld });
            }
            for (offset, record) in
                after.iter_mut().enumerate().take(range.end as usize).skip(range.first as usize)
            {
                let below_start = start.is_none_or(|start| offset < start);
                record.state =
                    acknowledged(record, actor, range.ack(), below_start).ok_or(Reason::NotHeld)?;
            }
        }
        self.records = after;
        Ok(())
    }

    pub fn acquire(&mut self, actor: Actor, fetch: &mut Fetch, log: &[Batch]) {
        self.offer_again(actor, fetch, log);
        if self.redeliver(actor, fetch, log) && !fetch.is_full() {
            let tracked = self.records.len();
            self.deliver_new(actor, fetch, log);
            if fetch.budget.exact && self.records.len() > tracked {
                self.track_rest_of_batch(tracked, log);
            }
        }
    }

    fn offer_again(&mut self, actor: Actor, fetch: &mut Fetch, log: &[Batch]) {
        let before = self.records.clone();
        for offset in
            self.offsets_where(|it| it.hold().is_some_and(|it| it.owed && it.holder == actor.holder))
        {
            // A soft limit stops only between records that differ.
            let differs = offset == 0 || before[offset - 1] != before[offset];
            if (differs && fetch.is_full()) || !fetch.take(offset, log) {
                return;
            }
            self.deliver(offset, actor, true);
        }
    }

    /// Says whether new records may follow.
    fn redeliver(&mut self, actor: Actor, fetch: &mut Fetch, log: &[Batch]) -> bool {
        let (before, limit) = (self.records.clone(), actor.rules.delivery_limit);
        let threshold = 2.max(limit.div_ceil(2));
        let mut room = self.room(&actor.rules);
        for cohort in
            self.offsets_where(Record::is_available).chunk_by(|&a, &b| before[a].cohort == before[b].cohort)
        {
            let suspect = cohort.iter().map(|&offset| &before[offset]).find(|it| it.count >= threshold);
            if fetch.is_full() || (suspect.is_some() && !fetch.taken.is_empty()) {
                return false;
            }
            let innocent = cohort.iter().take_while(|&&offset| before[offset].count < threshold).count();
            let size = suspect.map(|it| 1.max(it.cohort.len() >> (it.count - threshold + 1)));
            for &offset in cohort.iter().take(size.filter(|&size| size > innocent).unwrap_or(usize::MAX)) {
                let alone = limit > 2 && before[offset].count + 1 >= limit;
                if room == 0 || (alone && !fetch.taken.is_empty()) || !fetch.take(offset, log) {
                    return false;
                }
                self.deliver(offset, actor, false);
                room -= 1;
                if alone {
                    return false;
                }
            }
            if suspect.is_some() {
                return false;
            }
        }
        true
    }

    fn deliver_new(&mut self, actor: Actor, fetch: &mut Fetch, log: &[Batch]) {
        let mut cohort_start = self.records.len();
        for offset in (cohort_start..log.len()).take(self.room(&actor.rules)) {
            let begins_batch = log[offset].first == offset;
            if (begins_batch && fetch.is_full()) || !fetch.take(offset, log) {
                return;
            }
            if begins_batch
                && !fetch.budget.exact
                && offset - cohort_start >= fetch.budget.cohort_records as usize
            {
                cohort_start = offset;
            }
            self.records.push(Record {
                state: State::Available { released_by: None },
                count: 0,
                cohort: 0..0,
            });
            self.records[cohort_start..].iter_mut().for_each(|it| it.cohort = cohort_start..offset + 1);
            self.deliver(offset, actor, false);
        }
    }

    fn track_rest_of_batch(&mut self, cohort_start: usize, log: &[Batch]) {
        let end =
            (self.records.len()..log.len()).find(|&offset| log[offset].first == offset).unwrap_or(log.len());
        self.records
            .resize(end, Record { state: State::Available { released_by: None }, count: 0, cohort: 0..0 });
        self.records[cohort_start..].iter_mut().for_each(|it| it.cohort = cohort_start..end);
    }

    fn deliver(&mut self, offset: usize, actor: Actor, doubled: bool) {
        let hold = Hold { holder: actor.holder, deadline_ms: actor.deadline_ms(), doubled, owed: false };
        self.records[offset].state = State::Held(hold);
        self.records[offset].count += 1;
    }
}

/// The state that an acknowledgement leaves a record in, or None if it is refused.
fn acknowledged(record: &Record, actor: Actor, ack: Ack, below_start: bool) -> Option<State> {
    let spent = record.count >= actor.rules.delivery_limit;
    match (record.state, ack) {
        (_, Ack::Renew) if !actor.rules.may_renew && !below_start => None,
        (State::Held(hold), _) if hold.holder == actor.holder => Some(match ack {
            Ack::Accept => State::Accepted,
            Ack::Reject => State::Dead(Cause::Rejected),
            Ack::Gap => State::Dead(Cause::Unreadable),
            Ack::Renew => State::Held(Hold { deadline_ms: actor.deadline_ms(), owed: false, ..hold }),
            Ack::Release if spent => State::Dead(Cause::Exhausted),
            Ack::Release if hold.doubled => State::Held(Hold { owed: true, ..hold }),
            Ack::Release => State::Available { released_by: Some(actor.holder) },
        }),
        (state, Ack::Accept) => (state == State::Accepted).then_some(state),
        (state, _) if below_start => Some(state),
        (state @ State::Available { released_by }, Ack::Release) if released_by == Some(actor.holder) => {
            Some(state)
        }
        (state @ State::Dead(_), Ack::Release | Ack::Reject | Ack::Gap) => Some(state),
        _ => None,
    }
}
