//! Acknowledgements: all of a partition's take effect, or none does.
//!
//! Kafka refuses a repeated acknowledgement. Here a repeat succeeds if the record is as the
//! acknowledgement would have left it, because a holder repeats itself after a failover, and a
//! refusal would undo the other acknowledgements beside it.

use std::ops::Range;

use bailee_proto::{Ack, AckRange, Cause, HolderId, Lock, Ready, Reason, Refusal};

use super::dead::dead_letters;
use super::window::{Release, Scope, Window, length, overlap};
use crate::coordinator::Stop;
use crate::group::rules::DEFAULT_POLICY;
use crate::rows::Fault;

/// Bounds the rows that a repeat can make `apply` read. A true one covers a single dead or parked
/// range for each lock it ended.
const MAX_REPEATED_RANGES: usize = DEFAULT_POLICY.max.max_locks as usize;

impl Window {
    pub(super) fn acknowledge(
        &mut self,
        scope: &mut Scope,
        holder: HolderId,
        ranges: &[AckRange],
    ) -> Result<(), Stop> {
        check_form(ranges)?;
        let mut parked_ranges = 0;
        for range in ranges {
            self.check(scope, holder, range, &mut parked_ranges)?;
        }
        for range in ranges {
            let mut rest = range.offsets();
            while !rest.is_empty()
                && let Some((offsets, lock)) = { self.locks_within(rest.clone()).next() }
            {
                rest.start = offsets.end;
                self.settle(scope, offsets, lock, range.ack())?;
            }
        }
        Ok(())
    }

    /// The lock that covers all of `offsets`, as one mostly does.
    fn sole_lock(&self, offsets: &Range<u64>) -> Option<&Lock> {
        self.locked
            .get_key_value(&offsets.start)
            .filter(|(locked, _)| offsets.end <= locked.end)
            .map(|it| it.1)
    }

    fn check(
        &self,
        scope: &Scope,
        holder: HolderId,
        range: &AckRange,
        parked_ranges: &mut usize,
    ) -> Result<(), Stop> {
        let (offsets, ack) = (range.offsets(), range.ack());
        if offsets.end > self.end {
            let reason =
                if self.start_offset() == self.end { Reason::NotHeld } else { Reason::InvalidRequest };
            return Err(reason.because(format!("offset {} has not been delivered", offsets.end - 1)).into());
        }
        if ack == Ack::Renew && !scope.rules.may_renew && offsets.end > self.start_offset() {
            return Err(Reason::NotHeld
                .because("share.renew.acknowledge.enable is false for this group")
                .into());
        }
        if self.sole_lock(&offsets).is_some_and(|lock| lock.holder == holder) {
            return Ok(());
        }
        if let Some((other, _)) = self.locks_within(offsets.clone()).find(|(_, lock)| lock.holder != holder) {
            return Err(not_held(other.start, "is held by another member").into());
        }
        let check_available = |first: u64, ready: &Ready| {
            let is_repeat = ack == Ack::Release && ready.released_by == Some(holder);
            is_repeat.then_some(()).ok_or_else(|| not_held(first, "is no longer locked"))
        };
        for unlocked in self.locked.gaps(&offsets) {
            for (ready_offsets, ready) in self.ready.overlapping(&unlocked) {
                check_available(overlap(ready_offsets, &unlocked).start, ready)?;
            }
            for mut rest in self.ready.gaps(&unlocked) {
                while let Some(aside) = self.aside.as_ref().filter(|_| !rest.is_empty())
                    && let Some((whole, parked)) = aside.overlapping(scope, rest.clone(), 1)?.pop()
                {
                    let part = overlap(&whole, &rest);
                    check_available(part.start, &parked.ready)?;
                    *parked_ranges += 1;
                    if *parked_ranges > MAX_REPEATED_RANGES {
                        return Err(not_held(part.start, "is no longer locked").into());
                    }
                    self.check_finished(scope, rest.start..part.start, ack)?;
                    rest.start = part.end;
                }
                self.check_finished(scope, rest, ack)?;
            }
        }
        Ok(())
    }

    fn check_finished(&self, scope: &Scope, offsets: Range<u64>, ack: Ack) -> Result<(), Stop> {
        let dead = |offsets, limit| dead_letters(scope.context.rows, scope.key, offsets, limit);
        if ack == Ack::Accept && !offsets.is_empty() {
            return match dead(offsets.clone(), 1)?.first() {
                Some(dead) => Err(not_held(dead.offsets.first.max(offsets.start), "is dead").into()),
                None => Ok(()),
            };
        }
        // As in Kafka, the other kinds are ignored below the start offset.
        let tracked = offsets.start.max(self.start_offset())..offsets.end;
        if tracked.is_empty() {
            return Ok(());
        }
        if ack != Ack::Renew {
            let dead = dead(tracked.clone(), MAX_REPEATED_RANGES)?;
            let dead_records: u64 =
                dead.iter().map(|dead| length(&overlap(&dead.offsets.offsets(), &tracked))).sum();
            if dead_records == length(&tracked) {
                return Ok(());
            }
        }
        Err(not_held(tracked.start, "is already finished").into())
    }

    fn settle(&mut self, scope: &mut Scope, offsets: Range<u64>, lock: Lock, ack: Ack) -> Result<(), Fault> {
        match ack {
            Ack::Accept => self.finish(scope, offsets)?,
            Ack::Reject => self.kill(scope, offsets, lock, Cause::Rejected, None)?,
            // Every offset holds a record, so the client could not read this one. It must not vanish.
            Ack::Gap => self.kill(scope, offsets, lock, Cause::Unreadable, None)?,
            Ack::Renew => self.relock(offsets, Lock { deadline_ms: scope.deadline_ms(), ..lock }),
            // The holder may still be working on its first copy, so no other may have the record.
            Ack::Release if lock.doubled && lock.history.delivery_count < scope.rules.delivery_limit => {
                self.owe_later(scope, offsets, lock);
            }
            Ack::Release => {
                self.give_back(scope, offsets, lock, Release { by: Some(lock.holder), ..Release::default() })?
            }
        }
        Ok(())
    }
}

fn check_form(ranges: &[AckRange]) -> Result<(), Refusal> {
    let mut previous_last = 0;
    for range in ranges {
        if range.first < previous_last || range.first >= range.end {
            return Err(Reason::InvalidRequest.because("acknowledged ranges must ascend without overlap"));
        }
        // `AckRange::ack` would read it as a gap, and kill the records.
        if Ack::try_from(range.ack).is_err() {
            return Err(Reason::InvalidRequest.because(format!("{} is not an acknowledgement", range.ack)));
        }
        previous_last = range.end - 1;
    }
    // Kafka lets two ranges share an offset, and then finds it settled by the first.
    let shared = ranges.windows(2).find(|pair| pair[1].first < pair[0].end);
    shared.map_or(Ok(()), |pair| Err(not_held(pair[1].first, "is acknowledged twice")))
}

fn not_held(offset: u64, state: &str) -> Refusal {
    Reason::NotHeld.because(format!("offset {offset} {state}"))
}
