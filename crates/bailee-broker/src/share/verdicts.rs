//! Acknowledging by receipt, at any node.

use std::collections::BTreeMap;

use bailee_cluster::{HOLD, within};
use bailee_core::group::rules::DEFAULT_POLICY;
use bailee_proto::{
    Acquire, CoordinatorId, Judge, Reason, Refusal, RefusedVerdict, Ruling, Session, Verdict, Work, Worked,
};
use futures::future::try_join_all;
use itertools::Itertools;

use crate::Broker;

/// Of one request.
const MAX_RECORDS: u64 = 100_000;
const MAX_REASON_BYTES: usize = 1024;
const MAX_DELAY_MS: u32 = DEFAULT_POLICY.max.backoff_ms;

/// An acquisition that may share a command with the verdicts that go to its coordinator.
type Rider = (CoordinatorId, Session, Acquire);

impl Broker {
    /// Says which did not take effect. After a timeout, all may be passed again.
    pub async fn judge(&self, verdicts: Vec<Verdict>) -> Result<Vec<RefusedVerdict>, Refusal> {
        Ok(self.judge_with(verdicts, None).await?.0)
    }

    /// Also returns the rider's outcome, if it was sent.
    pub(super) async fn judge_with(
        &self,
        mut verdicts: Vec<Verdict>,
        mut rider: Option<Rider>,
    ) -> Result<(Vec<RefusedVerdict>, Option<Worked>), Refusal> {
        self.check_verdicts(&mut verdicts)?;
        let partitions = verdicts.iter().map(|verdict| verdict.receipt.window.partition.into()).collect_vec();
        let (mut refused, mut batches) = (Vec::new(), BTreeMap::<_, (Vec<u32>, Vec<Verdict>)>::new());
        for ((index, verdict), route) in (0..).zip(verdicts).zip(self.route(&partitions).await) {
            match route {
                Ok(route) => batches
                    .entry((route.coordinator, verdict.receipt.window.group))
                    .or_default()
                    .extend([(index, verdict)]),
                Err(refusal) if refusal.reason() == Reason::TimedOut => return Err(refusal),
                Err(refusal) => refused.push(RefusedVerdict { index, ranges: verdict.ranges, refusal }),
            }
        }
        let calls = batches.into_iter().map(|((coordinator, group), (indexes, verdicts))| {
            let rider = rider.take_if(|(to, session, _)| (*to, session.group) == (coordinator, group));
            async move {
                let has_rider = rider.is_some();
                let worked = match rider {
                    Some((_, session, acquire)) => {
                        let work = Work { session, verdicts, acquire: Some(acquire), ..Work::default() };
                        self.node.call(coordinator, work).await
                    }
                    None => self.node.call(coordinator, Judge { group, verdicts }).await,
                };
                worked.map(|worked| (indexes, has_rider, worked))
            }
        });
        let mut granted = None;
        for (indexes, has_rider, mut worked) in within(HOLD, try_join_all(calls.collect_vec())).await? {
            let renumber = |it: RefusedVerdict| RefusedVerdict { index: indexes[it.index as usize], ..it };
            refused.extend(worked.refused_verdicts.drain(..).map(renumber));
            granted = granted.or(has_rider.then_some(worked));
        }
        refused.sort_unstable_by_key(|refused| refused.index);
        Ok((refused, granted))
    }

    /// Cuts long reasons, since a stack trace should not cost a worker its verdict.
    fn check_verdicts(&self, verdicts: &mut [Verdict]) -> Result<(), Refusal> {
        let mut records = 0_u64;
        for (place, verdict) in verdicts.iter_mut().enumerate() {
            let invalid = |problem: String| {
                Err(Reason::InvalidRequest.because(format!("acknowledgement {place} {problem}")))
            };
            let whole = verdict.receipt.offsets.offsets();
            if verdict.ranges.is_empty() {
                return invalid("has no offsets".into());
            }
            for range in &verdict.ranges {
                if range.first < whole.start || range.end > whole.end || range.first >= range.end {
                    return invalid(format!("has an offset outside {whole:?}, which its receipt is for"));
                }
                records = records.saturating_add(range.end - range.first);
            }
            match (verdict.ruling(), verdict.duration_ms) {
                (Ruling::Retry, Some(delay_ms)) if delay_ms > MAX_DELAY_MS => {
                    return invalid(format!("has a delay of more than {MAX_DELAY_MS} ms (7 days)"));
                }
                (Ruling::Extend, Some(lock_ms)) => {
                    let policy = self.node.catalogue(|catalogue| *catalogue.group_policy());
                    let (min, max) = (policy.min.lock_ms, policy.max.lock_ms);
                    if !(min..=max).contains(&lock_ms) {
                        return invalid(format!("asks for a lock that is not from {min} to {max} ms"));
                    }
                }
                _ => {}
            }
            if let Some(reason) = &mut verdict.reason {
                reason.truncate(reason.floor_char_boundary(MAX_REASON_BYTES));
            }
        }
        if records > MAX_RECORDS {
            return Err(Reason::InvalidRequest
                .because(format!("a request acknowledges at most {MAX_RECORDS} records")));
        }
        Ok(())
    }
}
