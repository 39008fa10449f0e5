//! Acknowledgements that get another error code.

use super::{Aftermath, Case};
use crate::brokers::Both;
use crate::scripts::answer::Difference;
use crate::scripts::ledger::{Partition, State};
use crate::scripts::step::{ACCEPT, AckBatch, GAP, MemberIndex, REJECT, RELEASE, RENEW, Step};

const UNKNOWN_SERVER_ERROR: i16 = -1;
const INVALID_REQUEST: i16 = 42;
const INVALID_RECORD_STATE: i16 = 121;

/// One partition's acknowledgements, which the brokers answered differently.
struct Acks<'a> {
    member: MemberIndex,
    partition: &'a Partition,
    batches: &'a [AckBatch],
    errors: Both<i16>,
}

impl<'a> Acks<'a> {
    /// Those of `case`, if Kafka's answer is one of `kafka` and Bailee's is `bailee`.
    fn answered(case: &Case<'a>, kafka: &[i16], bailee: i16) -> Option<Self> {
        let (Step::Share(share), &Difference::AckError(index, errors)) = (case.step, case.difference) else {
            return None;
        };
        let errors = Both { kafka: errors.kafka?, bailee: errors.bailee? };
        let (partition, batches) = (case.ledger.partition(index), share.acks.get(&index)?);
        let acks = Self { member: share.member, partition, batches, errors };
        (kafka.contains(&errors.kafka) && errors.bailee == bailee).then_some(acks)
    }

    /// Each offset with its type, up to the first that is beyond the log.
    fn each(&self) -> impl Iterator<Item = (i64, i8)> {
        self.batches.iter().flat_map(|batch| batch.below(self.partition.log_end() + 1))
    }

    fn is_held(&self, offset: i64) -> bool {
        self.partition.state(offset) == Some(State::Held(self.member))
    }

    /// Those that are neither the member's own nor below the start offset.
    fn misdirected(&self) -> Vec<(i64, i8)> {
        let start = self.partition.start();
        self.each().filter(|&(offset, _)| offset >= start && !self.is_held(offset)).collect()
    }

    fn is_repeat(&self, &(offset, ack): &(i64, i8)) -> bool {
        match self.partition.state(offset) {
            Some(State::Accepted) => ack == ACCEPT,
            Some(State::Dead) => [RELEASE, REJECT, GAP].contains(&ack),
            Some(State::Available { released_by }) => ack == RELEASE && released_by == Some(self.member),
            _ => false,
        }
    }

    /// The states part if only one broker has settled a held record.
    fn allowed_if(&self, is_allowed: bool) -> Option<Aftermath> {
        let is_applied = self.errors.kafka == 0 || self.errors.bailee == 0;
        let settles = is_applied && self.each().any(|(offset, ack)| self.is_held(offset) && ack != RENEW);
        is_allowed.then_some(if settles { Aftermath::Parted } else { Aftermath::InStep })
    }
}

/// A holder repeats itself after a failover, so asking for the state a record is in is no error.
pub fn repeated(case: &Case) -> Option<Aftermath> {
    let acks = Acks::answered(case, &[INVALID_RECORD_STATE], 0)?;
    let misdirected = acks.misdirected();
    acks.allowed_if(!misdirected.is_empty() && misdirected.iter().all(|it| acks.is_repeat(it)))
}

/// Kafka ignores whatever is below the start offset, and so confirms an acceptance that never was.
pub fn of_a_dead_record(case: &Case) -> Option<Aftermath> {
    let acks = Acks::answered(case, &[0], INVALID_RECORD_STATE)?;
    let passed = acks.partition.log_start..acks.partition.start();
    let is_dead = |offset| passed.contains(&offset) && acks.partition.state(offset) == Some(State::Dead);
    acks.allowed_if(acks.each().any(|(offset, ack)| ack == ACCEPT && is_dead(offset)))
}

/// Both ignore what is below the start offset, but Kafka's waits at deleted, unfinished records.
pub fn behind_deleted_records(case: &Case) -> Option<Aftermath> {
    let acks = Acks::answered(case, &[INVALID_RECORD_STATE, INVALID_REQUEST], 0)?;
    let between = *acks.partition.unfinished_from(0).first()?..acks.partition.start();
    acks.allowed_if(acks.misdirected().is_empty() && acks.each().any(|(offset, _)| between.contains(&offset)))
}

/// A range that was never delivered gets 121 if nothing is in flight, and otherwise 42.
pub fn beyond_deleted_records(case: &Case) -> Option<Aftermath> {
    let acks = Acks::answered(case, &[INVALID_REQUEST], INVALID_RECORD_STATE)?;
    let Partition { log_start, .. } = *acks.partition;
    let (start, end) = (acks.partition.start(), acks.partition.end());
    acks.allowed_if(end <= start && *acks.partition.unfinished_from(0).first()? < end.min(log_start))
}

/// Kafka takes the ranges in turn, which succeeds for renewals and below the start offset.
pub fn sharing_an_offset(case: &Case) -> Option<Aftermath> {
    let acks = Acks::answered(case, &[0], INVALID_RECORD_STATE)?;
    acks.allowed_if(acks.batches.windows(2).any(|pair| pair[0].offsets.end() == pair[1].offsets.start()))
}

/// Kafka refuses negative offsets only from -2 down.
pub fn from_minus_one(case: &Case) -> Option<Aftermath> {
    let acks = Acks::answered(case, &[0, INVALID_RECORD_STATE], INVALID_REQUEST)?;
    acks.allowed_if(*acks.batches[0].offsets.start() == -1)
}

/// With nothing in flight, Kafka fails the whole request over a range across the start offset.
pub fn straddling_an_idle_start(case: &Case) -> Option<Aftermath> {
    let (Step::Share(share), &Difference::Error(None, errors)) = (case.step, case.difference) else {
        return None;
    };
    let is_refused_straddle = |(index, batches): (&i32, &Vec<AckBatch>)| {
        let partition = case.ledger.partition(*index);
        let start = partition.start();
        let straddles = |batch: &AckBatch| *batch.offsets.start() < start && batch.offsets.contains(&start);
        let answer = case.answers.bailee.partitions.get(index).and_then(|outcome| outcome.ack_error);
        let is_refused = matches!(answer, Some(INVALID_RECORD_STATE | INVALID_REQUEST));
        partition.end() <= start && batches.iter().any(straddles) && is_refused
    };
    let is_kafkas_failure = errors == Both { kafka: UNKNOWN_SERVER_ERROR, bailee: 0 };
    (is_kafkas_failure && share.acks.iter().any(is_refused_straddle)).then_some(Aftermath::Parted)
}
