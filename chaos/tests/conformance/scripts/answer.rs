//! What a broker answers to a step, and how two answers differ.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display, Formatter};

use super::step::Offsets;
use crate::brokers::Both;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Answer {
    pub error: i16,
    pub partitions: BTreeMap<i32, Outcome>,
}

impl Display for Answer {
    /// Leaves out what is zero or empty.
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        write!(out, "error {}", self.error)?;
        for (index, Outcome { error, ack_error, grant, offset, lag }) in &self.partitions {
            write!(out, "; p{index}")?;
            let errors = [("error", (*error).into()), ("ack error", ack_error.unwrap_or(0).into())];
            let numbers = errors.into_iter().chain([("offset", *offset), ("lag", *lag)]);
            numbers
                .filter(|(_, it)| *it != 0)
                .try_for_each(|(name, number)| write!(out, " {name} {number}"))?;
            grant.0.iter().try_for_each(|(offsets, count)| write!(out, " {offsets:?} count {count}"))?;
        }
        Ok(())
    }
}

/// A partition that a response leaves out has the default.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outcome {
    pub error: i16,
    /// Present if the partition carried acknowledgements and was answered.
    pub ack_error: Option<i16>,
    pub grant: Grant,
    /// Of a new batch, of the log's start or of the group's start.
    pub offset: i64,
    pub lag: i64,
}

/// Acquired ranges with their delivery counts.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Grant(pub Vec<(Offsets, i16)>);

impl Grant {
    /// Joins adjacent redeliveries, which Kafka splits by how it happens to store them. First
    /// deliveries stay apart, since `BatchSize` decides their ranges.
    pub fn push(&mut self, offsets: Offsets, count: i16) {
        match self.0.last_mut() {
            Some((last, same)) if count > 1 && *same == count && last.end() + 1 == *offsets.start() => {
                *last = *last.start()..=*offsets.end();
            }
            _ => self.0.push((offsets, count)),
        }
    }

    /// Each offset with its delivery count.
    pub fn records(&self) -> Vec<(i64, i16)> {
        self.0.iter().flat_map(|(offsets, count)| offsets.clone().map(|offset| (offset, *count))).collect()
    }
}

#[derive(Clone, Debug)]
pub enum Difference {
    /// Of the request, or of a partition.
    Error(Option<i32>, Both<i16>),
    AckError(i32, Both<Option<i16>>),
    Grant(i32, Both<Grant>),
    Offset(i32, Both<i64>),
    Lag(i32, Both<i64>),
}

pub fn differences(answers: &Both<Answer>) -> Vec<Difference> {
    if let Some(errors) = answers.as_ref().map(|answer| answer.error).difference() {
        return vec![Difference::Error(None, errors)];
    }
    let partitions: BTreeSet<_> =
        answers.kafka.partitions.keys().chain(answers.bailee.partitions.keys()).collect();
    let of_partition = |&index: &i32| {
        let outcomes =
            answers.as_ref().map(|answer| answer.partitions.get(&index).cloned().unwrap_or_default());
        let outcomes = outcomes.as_ref();
        [
            outcomes.map(|it| it.error).difference().map(|both| Difference::Error(Some(index), both)),
            outcomes.map(|it| it.ack_error).difference().map(|both| Difference::AckError(index, both)),
            outcomes.map(|it| it.grant.clone()).difference().map(|both| Difference::Grant(index, both)),
            outcomes.map(|it| it.offset).difference().map(|both| Difference::Offset(index, both)),
            outcomes.map(|it| it.lag).difference().map(|both| Difference::Lag(index, both)),
        ]
    };
    partitions.into_iter().flat_map(of_partition).flatten().collect()
}
