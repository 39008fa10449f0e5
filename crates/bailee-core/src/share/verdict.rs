//! Acknowledgements by receipt.
//!
//! A receipt names one delivery, so a verdict needs no session to fence it: one that comes late or
//! twice finds that delivery over, and cannot touch the next. It then succeeds if the records are as
//! it would have left them.

use std::collections::BTreeMap;
use std::ops::Range;

use bailee_proto::{
    Cause, GroupId, HolderId, Lock, OffsetRange, Reason, Recall, Receipt, RefusedVerdict, Ruling, Session,
    Verdict,
};
use rangemap::RangeSet;

use super::ShareMachine;
use super::dead::dead_letters;
use super::window::{Release, Scope, Window, overlap};
use crate::coordinator::Context;
use crate::rows::Fault;

impl ShareMachine {
    pub(super) fn judge(
        &mut self,
        context: &mut Context,
        group: GroupId,
        verdicts: Vec<Verdict>,
    ) -> Result<Vec<RefusedVerdict>, Fault> {
        let rules = self.rules.get(&group).copied().unwrap_or_default();
        let mut refused = Vec::new();
        for (index, verdict) in (0..).zip(verdicts) {
            let (Receipt { window: key, holder, .. }, ruling) = (verdict.receipt, verdict.ruling());
            let outcome = match ruling {
                _ if key.group != group => {
                    Err(Reason::InvalidRequest.because("the receipt is another group's"))
                }
                Ruling::Extend if !rules.may_renew => {
                    Err(Reason::NotHeld.because("share.renew.acknowledge.enable is false for this group"))
                }
                _ => self.with_window(context, key, |window, scope| window.judge(scope, &verdict)),
            };
            let (ranges, refusal) = match outcome {
                Ok(failed) => (failed?, None),
                Err(refusal) => (verdict.ranges, Some(refusal)),
            };
            if !ranges.is_empty() {
                let refusal = refusal.unwrap_or_else(|| Reason::NotHeld.because("the lock has ended"));
                refused.push(RefusedVerdict { index, ranges, refusal });
            }
            match ruling {
                Ruling::Extend => {
                    let lock_ms = verdict.duration_ms.unwrap_or(rules.lock_ms);
                    self.note_deadline(holder, context.now.lock_ms + u64::from(lock_ms));
                }
                _ => self.sweep_redriven(context, key)?,
            }
        }
        Ok(refused)
    }

    /// Puts back what was granted to the holder, but lost with a node on its way there.
    pub(super) fn recall(
        &mut self,
        context: &mut Context,
        session: &Session,
        recall: &Recall,
    ) -> Result<(), Fault> {
        let mut received = BTreeMap::<_, RangeSet<u64>>::new();
        for receipt in recall.received.iter().filter(|it| it.offsets.first < it.offsets.end) {
            let delivery = (receipt.window, receipt.log_index);
            received.entry(delivery).or_default().insert(receipt.offsets.offsets());
        }
        let nothing = RangeSet::new();
        self.with_locking_windows(context, Some(session.group), |window, scope| {
            for (offsets, lock) in window.sole_deliveries_to(session.holder) {
                let delivery = (scope.key, lock.log_index);
                for lost in received.get(&delivery).unwrap_or(&nothing).gaps(&offsets) {
                    window.put_back(scope, lost, lock)?;
                }
            }
            Ok(())
        })
    }
}

impl Window {
    /// Returns the records for which the verdict failed.
    fn judge(&mut self, scope: &mut Scope, verdict: &Verdict) -> Result<Vec<OffsetRange>, Fault> {
        let mut failed = Vec::new();
        for range in &verdict.ranges {
            let mut rest = range.offsets();
            while !rest.is_empty() {
                let held = self.locks_within(rest.clone()).find(|(_, lock)| may_judge(verdict, lock));
                let over = rest.start..held.as_ref().map_or(rest.end, |(offsets, _)| offsets.start);
                if !over.is_empty() {
                    failed.extend(
                        self.not_as_ruled(scope, over, verdict.ruling())?.into_iter().map(OffsetRange::from),
                    );
                }
                let Some((offsets, lock)) = held else { break };
                rest.start = offsets.end;
                self.carry_out(scope, offsets, lock, verdict)?;
            }
        }
        Ok(failed)
    }

    fn carry_out(
        &mut self,
        scope: &mut Scope,
        offsets: Range<u64>,
        lock: Lock,
        verdict: &Verdict,
    ) -> Result<(), Fault> {
        let reason = verdict.reason.as_deref();
        match verdict.ruling() {
            Ruling::Finish => self.finish(scope, offsets),
            Ruling::Bury => self.kill(scope, offsets, lock, Cause::Rejected, reason),
            Ruling::PutBack => self.put_back(scope, offsets, lock),
            Ruling::Retry => self.give_back(
                scope,
                offsets,
                lock,
                Release { by: None, delay_ms: verdict.duration_ms, reason },
            ),
            Ruling::Extend => {
                let lock_ms = verdict.duration_ms.unwrap_or(scope.rules.lock_ms);
                self.relock(
                    offsets,
                    Lock { deadline_ms: scope.context.now.lock_ms + u64::from(lock_ms), ..lock },
                );
                Ok(())
            }
        }
    }

    /// Of records whose delivery is over, those that have not ended as the ruling wants.
    fn not_as_ruled(
        &self,
        scope: &Scope,
        offsets: Range<u64>,
        ruling: Ruling,
    ) -> Result<RangeSet<u64>, Fault> {
        let dead = || -> Result<RangeSet<u64>, Fault> {
            let dead = dead_letters(scope.context.rows, scope.key, offsets.clone(), usize::MAX)?;
            Ok(dead.iter().map(|dead| overlap(&dead.offsets.offsets(), &offsets)).collect())
        };
        Ok(match ruling {
            Ruling::Retry | Ruling::PutBack => RangeSet::new(),
            Ruling::Extend => [offsets.clone()].into(),
            Ruling::Bury => dead()?.gaps(&offsets).collect(),
            Ruling::Finish => {
                let mut open = self.unfinished_within(scope, offsets.clone())?;
                open.extend(dead()?);
                open.extend(Some(offsets.start.max(self.end)..offsets.end).filter(|new| !new.is_empty()));
                open
            }
        })
    }

    /// The holder's locks, but for those under which it may still be working on an earlier copy.
    fn sole_deliveries_to(&self, holder: HolderId) -> Vec<(Range<u64>, Lock)> {
        self.locks_within(0..u64::MAX).filter(|(_, lock)| lock.holder == holder && !lock.doubled).collect()
    }
}

fn may_judge(verdict: &Verdict, lock: &Lock) -> bool {
    let Receipt { holder, log_index, .. } = verdict.receipt;
    // Either of a holder's two copies may end the record, but the earlier may not free it for others.
    let frees = matches!(verdict.ruling(), Ruling::Retry | Ruling::PutBack);
    lock.holder == holder && (lock.log_index == log_index || (lock.doubled && !frees))
}
