//! Running a handler for each record.

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::time::Duration;

use futures::FutureExt;
use tokio::task::JoinSet;

use crate::{ConsumerBuilder, Error, Job, Lease, Result};

const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(300);

type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Runs a handler for each record, in a task of its own, and extends the lock meanwhile.
///
/// `Ok` accepts the record. A [`Failure`] says what else is to become of it, and a panic is retried
/// like an error.
///
/// ```
/// use std::time::Duration;
///
/// use bailee_client::{Failure, Job};
///
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let node = bailee_rig::Cluster::bailee(1).launch()?;
/// # let client = bailee_client::Client::connect(node.api_addresses()).await?;
/// # client.producer("payments").await?.send("17").await?;
/// # let (charged, mut charges) = tokio::sync::mpsc::unbounded_channel();
/// # let charge = move |cents: u32, attempt| std::future::ready(attempt > 1 && charged.send(cents).is_ok());
/// # let shutdown = async { assert_eq!(charges.recv().await, Some(17)) };
/// let worker = client.worker("billing", ["payments"]).concurrency(8);
/// worker.run_until(shutdown, async move |job: Job| {
///     let cents: u32 = job.text()?.parse().map_err(Failure::reject)?;
///     if !charge(cents, job.attempt()).await {
///         return Err(Failure::retry_after(Duration::from_millis(200), "the gateway is busy"));
///     }
///     Ok(())
/// }).await?;
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
#[must_use]
pub struct Worker {
    consumer: ConsumerBuilder,
    concurrency: u32,
    prefetch: u32,
    retries: Retries,
}

#[derive(Clone, Copy, Debug)]
struct Retries {
    first: Duration,
    longest: Duration,
}

/// Why a handler did not finish its record. With `?`, any error becomes a [`Failure::retry`].
#[derive(Debug)]
pub struct Failure {
    course: Course,
    reason: String,
}

#[derive(Debug)]
enum Course {
    Retry(Option<Duration>),
    Reject,
    Stop,
}

impl Failure {
    /// Try again after the worker's [growing delay](Worker::retry_delays). After the group's last
    /// attempt, the record becomes a dead letter with this reason.
    pub fn retry(reason: impl ToString) -> Self {
        Self { course: Course::Retry(None), reason: reason.to_string() }
    }

    /// The same, after this delay.
    pub fn retry_after(delay: Duration, reason: impl ToString) -> Self {
        Self { course: Course::Retry(Some(delay)), reason: reason.to_string() }
    }

    /// No attempt can succeed: make it a dead letter now.
    pub fn reject(reason: impl ToString) -> Self {
        Self { course: Course::Reject, reason: reason.to_string() }
    }

    /// The worker cannot work, and has not begun on this record. The record is put back uncounted,
    /// and the worker shuts down and returns [`Error::Stopped`].
    pub fn stop(reason: impl ToString) -> Self {
        Self { course: Course::Stop, reason: reason.to_string() }
    }
}

impl<E: Into<BoxError>> From<E> for Failure {
    fn from(error: E) -> Self {
        let error: BoxError = error.into();
        let causes = std::iter::successors(error.source(), |&cause| cause.source());
        Self::retry(causes.fold(error.to_string(), |text, cause| format!("{text}: {cause}")))
    }
}

impl Worker {
    pub(crate) fn new(consumer: ConsumerBuilder) -> Self {
        let retries = Retries { first: FIRST_RETRY, longest: LONGEST_RETRY };
        Self { consumer, concurrency: 1, prefetch: 0, retries }
    }

    /// How many handlers may run at once; 1 by default.
    pub fn concurrency(self, concurrency: u32) -> Self {
        Self { concurrency, ..self }
    }

    /// How many more records to hold ready, which speeds up very short jobs but keeps them from idle
    /// workers; none by default. With the concurrency, at most 20,000.
    pub fn prefetch(self, prefetch: u32) -> Self {
        Self { prefetch, ..self }
    }

    /// The delay after a first failed attempt, which doubles with each further one up to `longest`;
    /// 1 s and 5 minutes by default. Up to a fifth is added at random.
    pub fn retry_delays(self, first: Duration, longest: Duration) -> Self {
        Self { retries: Retries { first, longest: longest.max(first) }, ..self }
    }

    /// What operators see beside its id.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { consumer: self.consumer.name(name), ..self }
    }

    /// Works until a handler stops it. Dropping the future cancels the handlers, and releases their records.
    pub async fn run<H, F>(self, handler: H) -> Result<()>
    where
        H: FnOnce(Job) -> F + Clone + Send + 'static,
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        self.run_until(std::future::pending::<()>(), handler).await
    }

    /// Works until `shutdown` resolves, such as `tokio::signal::ctrl_c()`. It then takes no more
    /// records, lets its handlers finish, and leaves the group once their verdicts are confirmed.
    ///
    /// Each record gets a clone of the handler, so an `async move` closure can own what it needs.
    pub async fn run_until<H, F>(self, shutdown: impl Future, handler: H) -> Result<()>
    where
        H: FnOnce(Job) -> F + Clone + Send + 'static,
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        let Self { consumer, concurrency, prefetch, retries } = self;
        if concurrency == 0 {
            return Err(Error::Invalid("a worker's concurrency is at least 1".into()));
        }
        let mut consumer = consumer.max_held(concurrency.saturating_add(prefetch)).join().await?;
        let (mut shutdown, mut running) = (pin!(shutdown), JoinSet::new());
        let mut result = loop {
            tokio::select! {
                biased;
                _ = &mut shutdown => break Ok(()),
                Some(handled) = running.join_next() => if let Ok(Err(stopped)) = handled { break Err(stopped) },
                lease = consumer.recv(), if running.len() < concurrency as usize => match lease {
                    Ok(lease) => drop(running.spawn(handle(lease, handler.clone(), retries))),
                    Err(error) => break Err(error),
                },
            }
        };
        consumer.stop();
        while let Some(handled) = running.join_next().await {
            result = result.and(handled.unwrap_or(Ok(())));
        }
        result.and(consumer.close().await)
    }
}

async fn handle<F>(lease: Lease, handler: impl FnOnce(Job) -> F, retries: Retries) -> Result<()>
where
    F: Future<Output = Result<(), Failure>>,
{
    let job = Job::clone(&lease);
    let handled = AssertUnwindSafe(async { handler(job).await }).catch_unwind().await;
    match handled.unwrap_or_else(|panic| Err(Failure::retry(describe(&*panic)))) {
        Ok(()) => lease.accept(),
        Err(Failure { course: Course::Reject, reason }) => {
            tracing::warn!("{:?} is rejected: {reason}", *lease);
            lease.reject(reason)
        }
        Err(Failure { course: Course::Retry(delay), reason }) => {
            tracing::warn!("{:?} failed: {reason}", *lease);
            let delay = delay.unwrap_or_else(|| retries.after(lease.attempt()));
            lease.release(delay, reason)
        }
        Err(Failure { course: Course::Stop, reason }) => {
            lease.put_back();
            return Err(Error::Stopped(reason));
        }
    };
    Ok(())
}

impl Retries {
    fn after(self, attempt: u32) -> Duration {
        let delay =
            self.first.saturating_mul(2_u32.saturating_pow(attempt.saturating_sub(1))).min(self.longest);
        delay.saturating_add(delay.mul_f64(rand::random_range(0.0..0.2)))
    }
}

fn describe(panic: &(dyn Any + Send)) -> String {
    let message =
        panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    format!("the handler panicked: {}", message.unwrap_or("with no message"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_delay_doubles_up_to_its_cap() {
        let retries = Retries { first: Duration::from_secs(1), longest: Duration::from_secs(300) };
        for (attempt, least) in [(1, 1.0), (2, 2.0), (5, 16.0), (10, 300.0), (1000, 300.0)] {
            let seconds = retries.after(attempt).as_secs_f64();
            assert!((least..=least * 1.2).contains(&seconds), "attempt {attempt} waits {seconds} s");
        }
    }
}
