//! What a script asks, in terms that mean the same to both brokers.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};
use std::ops::RangeInclusive;

use bailee_chaos::wire::AcquireMode;

pub const GAP: i8 = 0;
pub const ACCEPT: i8 = 1;
pub const RELEASE: i8 = 2;
pub const REJECT: i8 = 3;
pub const RENEW: i8 = 4;

/// More records, or bytes, than any script produces.
pub const AMPLE: i32 = 10_000_000;

pub type MemberIndex = usize;
pub type Offsets = RangeInclusive<i64>;

/// The topic and group that a script starts with. Offset 0 of each partition is already accepted.
#[derive(Clone, Debug)]
pub struct Plan {
    pub partitions: i32,
    pub members: usize,
    pub delivery_limit: i16,
    pub lock_cap: i64,
    pub may_renew: bool,
}

impl Default for Plan {
    fn default() -> Self {
        Self { partitions: 1, members: 2, delivery_limit: 5, lock_cap: 4000, may_renew: true }
    }
}

#[derive(Clone, Debug)]
pub enum Step {
    /// One batch.
    Produce {
        partition: i32,
        records: i64,
    },
    Share(Share),
    DeleteRecords {
        partition: i32,
        before: i64,
    },
    DescribeOffsets,
}

/// A ShareFetch that does not wait, or without `fetch` a ShareAcknowledge.
#[derive(Clone, Debug)]
pub struct Share {
    pub member: MemberIndex,
    pub version: i16,
    pub epoch: Epoch,
    pub is_renew: bool,
    pub acks: BTreeMap<i32, Vec<AckBatch>>,
    pub fetch: Option<Fetch>,
}

impl Share {
    /// The next request of the member's session, with nothing in it yet.
    pub fn by(member: MemberIndex) -> Self {
        Self { member, version: 2, epoch: Epoch::Next, is_renew: false, acks: BTreeMap::new(), fetch: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Epoch {
    Open,
    Next,
    Skipped,
    Close,
    BelowClose,
}

impl Epoch {
    pub fn number(self, next: i32) -> i32 {
        match self {
            Self::Open => 0,
            Self::Next => next.max(1),
            Self::Skipped => next + 2,
            Self::Close => -1,
            Self::BelowClose => -2,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Fetch {
    pub mode: AcquireMode,
    pub max_records: i32,
    pub batch_size: i32,
    pub max_bytes: i32,
    pub add: Vec<i32>,
    pub forget: Vec<i32>,
}

impl Fetch {
    pub fn up_to(max_records: i32) -> Self {
        Self {
            mode: AcquireMode::BatchOptimized,
            max_records,
            batch_size: max_records,
            max_bytes: if max_records == 0 { 0 } else { AMPLE },
            add: Vec::new(),
            forget: Vec::new(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct AckBatch {
    pub offsets: Offsets,
    /// One for the whole range, or one for each offset.
    pub types: Vec<i8>,
}

impl AckBatch {
    /// Each offset from 0 to below `end`, with its type.
    pub fn below(&self, end: i64) -> impl Iterator<Item = (i64, i8)> {
        let offsets = *self.offsets.start().max(&0)..=*self.offsets.end().min(&(end - 1));
        offsets.zip(self.types.iter().copied().cycle())
    }
}

impl Display for Step {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let Self::Share(Share { member, version, epoch, is_renew, acks, fetch }) = self else {
            return write!(out, "{self:?}");
        };
        write!(out, "member {member} v{version} {epoch:?}{}", if *is_renew { " renew" } else { "" })?;
        for (partition, batches) in acks {
            write!(out, ", acknowledge p{partition}")?;
            batches.iter().try_for_each(|batch| write!(out, " {:?} {:?}", batch.offsets, batch.types))?;
        }
        fetch.iter().try_for_each(|fetch| write!(out, ", {fetch:?}"))
    }
}
