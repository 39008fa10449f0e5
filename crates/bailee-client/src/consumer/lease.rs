//! A delivered record, and the verdicts on it.

use std::fmt;
use std::ops::Deref;
use std::str::Utf8Error;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bailee_proto::v1::acknowledgement::{Outcome, Reject, Release};
use bailee_proto::v1::{self, Header};
use bytes::Bytes;
use futures::future::BoxFuture;

use super::books::{Answer, Books, Run};
use crate::{Error, Result};

const MAX_DELAY: Duration = Duration::from_secs(7 * 24 * 3600);
const MAX_REASON_BYTES: usize = 1024;

/// A delivered record.
#[derive(Clone)]
pub struct Job {
    record: v1::Record,
    origin: Arc<Origin>,
}

struct Origin {
    run: Arc<Run>,
    books: Arc<Books>,
}

/// A [`Job`] and its lock, which is extended until a verdict ends the lease. Dropping it releases
/// the record for another attempt.
#[derive(Debug)]
#[must_use = "dropping a lease releases its record"]
pub struct Lease {
    job: Job,
    is_settled: bool,
}

/// A verdict on its way. Await it to know that a quorum has it on disk, or drop it: it is sent either way.
#[derive(Debug)]
pub struct Settling {
    answer: Answer,
    index: u32,
    offset: u64,
}

/// The records of a delivery that have not been handed out. Dropping them puts them back.
pub(super) struct Arrivals {
    records: std::vec::IntoIter<v1::Record>,
    origin: Arc<Origin>,
}

impl Job {
    /// Its value.
    pub fn value(&self) -> &Bytes {
        &self.record.value
    }

    /// Its value, if that is UTF-8.
    pub fn text(&self) -> Result<&str, Utf8Error> {
        str::from_utf8(&self.record.value)
    }

    /// Its key, if it has one.
    pub fn key(&self) -> Option<&Bytes> {
        self.record.key.as_ref()
    }

    /// The value of its last header with this name.
    pub fn header(&self, name: &str) -> Option<&Bytes> {
        self.headers().iter().rfind(|header| header.name == name).map(|header| &header.value)
    }

    /// All its headers, in order.
    pub fn headers(&self) -> &[Header] {
        &self.record.headers
    }

    /// Its topic.
    pub fn topic(&self) -> &str {
        &self.origin.run.topic
    }

    /// Its partition.
    pub fn partition(&self) -> u32 {
        self.origin.run.partition
    }

    /// Its offset.
    pub fn offset(&self) -> u64 {
        self.record.offset
    }

    /// Its delivery count, which is 1 at first.
    pub fn attempt(&self) -> u32 {
        self.origin.run.attempt
    }

    /// When it was produced, unless its producer did not say.
    pub fn timestamp(&self) -> Option<SystemTime> {
        UNIX_EPOCH.checked_add(Duration::from_millis(self.record.timestamp_ms.try_into().ok()?))
    }

    /// The record as it came.
    pub fn record(&self) -> &v1::Record {
        &self.record
    }

    /// False while its lock may have ended, as when the cluster has been out of reach for that long.
    /// A long job can look before a step that must not run on two workers.
    pub fn is_held(&self) -> bool {
        self.origin.run.is_safe()
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{} (attempt {})", self.topic(), self.partition(), self.offset(), self.attempt())
    }
}

impl Lease {
    /// The record is done.
    pub fn accept(mut self) -> Settling {
        self.settle(Outcome::Accept(()))
    }

    /// For another attempt after `delay` (cut to 7 days), or after the group's backoff if that is
    /// longer. If this was the last attempt, the record becomes a dead letter with this reason.
    pub fn release(mut self, delay: Duration, reason: impl Into<String>) -> Settling {
        self.settle(Outcome::Release(Release {
            delay: delay.min(MAX_DELAY).try_into().ok(),
            reason: cut(reason),
        }))
    }

    /// Makes the record a dead letter. The reason is cut to 1,024 bytes.
    pub fn reject(mut self, reason: impl Into<String>) -> Settling {
        self.settle(Outcome::Reject(Reject { reason: cut(reason) }))
    }

    /// Returns a record on which no work has begun. This attempt is not counted.
    pub fn put_back(mut self) -> Settling {
        self.settle(Outcome::PutBack(()))
    }

    fn settle(&mut self, outcome: Outcome) -> Settling {
        self.is_settled = true;
        let (Origin { run, books }, offset) = (&*self.job.origin, self.job.offset());
        let (answer, index) = books.settle(run, offset, outcome);
        Settling { answer, index, offset }
    }
}

impl Deref for Lease {
    type Target = Job;

    fn deref(&self) -> &Job {
        &self.job
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if !self.is_settled {
            self.settle(Outcome::Release(Release {
                delay: None,
                reason: "the worker dropped the record".into(),
            }));
        }
    }
}

impl IntoFuture for Settling {
    type Output = Result<()>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let refused = self.answer.wait().await.as_ref().map_err(Error::clone)?;
            let ours = refused.iter().find(|it| it.index == self.index && it.offsets.contains(&self.offset));
            ours.map_or(Ok(()), |refused| Err(Error::LockLost(refused.message.clone())))
        })
    }
}

impl Arrivals {
    pub fn new(records: Vec<v1::Record>, run: Arc<Run>, books: Arc<Books>) -> Self {
        Self { records: records.into_iter(), origin: Arc::new(Origin { run, books }) }
    }

    /// Hands out nothing that another worker may have by now.
    pub fn next(&mut self) -> Option<Lease> {
        let record =
            (self.origin.run.is_safe() && self.origin.run.claim_next()).then(|| self.records.next())??;
        Some(Lease { job: Job { record, origin: self.origin.clone() }, is_settled: false })
    }
}

impl Drop for Arrivals {
    fn drop(&mut self) {
        if self.records.len() > 0 {
            self.origin.books.pass_over(&self.origin.run, self.records.len() as u32);
        }
    }
}

fn cut(reason: impl Into<String>) -> String {
    let mut reason = reason.into();
    reason.truncate(reason.floor_char_boundary(MAX_REASON_BYTES));
    reason
}
