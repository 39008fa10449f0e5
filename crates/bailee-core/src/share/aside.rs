//! Records that a window has set aside: unfinished, but waiting for a time or for their key.
//!
//! A record that waits for a time has an alarm. Nothing is written when it rings: the next
//! acquisition wakes as many records as it can use. A record without an alarm waits for the one
//! before it in its key's line, or for a review to reach it.

use std::ops::Range;

use bailee_proto::parked::Until;
use bailee_proto::{AsideRow, Parked, Ready, Stamp};

use super::order::Lines;
use super::shelf::Shelf;
use super::tails::Tails;
use super::window::{Scope, Window, beside, length};
use crate::rows::Fault;

/// With this many ranges ready, a record that is free to go is set aside too, as due at once.
pub(super) const MAX_READY_RANGES: usize = 32_768;

/// The two clocks that records wait on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Clock {
    /// For backoff, which a wrong wall clock must not stretch.
    Lock,
    /// For delays, which go on through an outage.
    Wall,
}

impl Clock {
    pub const BOTH: [Self; 2] = [Self::Lock, Self::Wall];

    pub fn read(self, now: Stamp) -> u64 {
        match self {
            Self::Lock => now.lock_ms,
            Self::Wall => now.wall_ms,
        }
    }
}

/// A time and then a last offset, with the number of records.
type Alarms<const KIND: u8> = Shelf<u128, u64, KIND>;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Aside {
    /// How many records `parked` covers.
    pub records: u64,
    parked: Shelf<u64, Parked, 0>,
    retries: Alarms<1>,
    appointments: Alarms<2>,
    pub lines: Lines,
}

impl Aside {
    pub fn first_offset(&self) -> Option<u64> {
        self.parked.first().map(|(_, parked)| parked.first)
    }

    pub fn next_alarm_ms(&self, clock: Clock) -> Option<u64> {
        self.next_alarm(clock).map(alarm_time)
    }

    /// At least 1 if any record is due, but not all of them.
    pub fn due_records(&self, now: Stamp) -> u64 {
        let retries = self.retries.in_memory().take_while(|&(alarm, _)| alarm_time(alarm) <= now.lock_ms);
        let others = self.appointments.in_memory().take_while(|&(alarm, _)| alarm_time(alarm) <= now.wall_ms);
        retries.chain(others).map(|(_, records)| records).sum()
    }

    /// The first range that reaches `offset` or beyond.
    pub fn next_from(&self, scope: &Scope, offset: u64) -> Result<Option<(Range<u64>, Parked)>, Fault> {
        let next = self.parked.list(scope, offset..u64::MAX, 1)?.pop();
        Ok(next.map(|(last, parked)| (parked.first..last + 1, parked)))
    }

    /// The first `limit` ranges that overlap `offsets`, whole.
    pub fn overlapping(
        &self,
        scope: &Scope,
        offsets: Range<u64>,
        limit: usize,
    ) -> Result<Vec<(Range<u64>, Parked)>, Fault> {
        let within = self.parked.list(scope, offsets.clone(), limit)?;
        let mut found: Vec<_> = within.into_iter().map(|(last, it)| (it.first..last + 1, it)).collect();
        if found.len() < limit && found.last().is_none_or(|(last, _)| last.end < offsets.end) {
            found.extend(self.next_from(scope, offsets.end)?.filter(|(next, _)| next.start < offsets.end));
        }
        Ok(found)
    }

    /// Takes `part` out of the parked range `whole`. That must have no alarm.
    pub fn take_part(
        &mut self,
        scope: &mut Scope,
        whole: Range<u64>,
        part: &Range<u64>,
    ) -> Result<(), Fault> {
        let parked = self.parked.take(scope, whole.end - 1)?;
        self.records -= length(&whole);
        beside(whole, part).for_each(|rest| self.park(scope, rest, parked.ready, parked.until));
        Ok(())
    }

    /// Takes `part` out of the parked range `whole`, whose other records wait on as they did.
    pub fn drop_part(
        &mut self,
        scope: &mut Scope,
        (whole, parked): (Range<u64>, Parked),
        part: &Range<u64>,
    ) -> Result<(), Fault> {
        let had_alarm = match parked.until {
            Some(Until::RetryMs(time_ms) | Until::AskedMs(time_ms)) => {
                self.retries.remove(scope, alarm(time_ms, &whole))?
            }
            Some(Until::DueMs(time_ms)) => self.appointments.remove(scope, alarm(time_ms, &whole))?,
            None => None,
        };
        self.take_part(scope, whole.clone(), part)?;
        if let Some(until) = had_alarm.and(parked.until) {
            beside(whole, part).for_each(|rest| self.set_alarm(scope, &rest, until));
        }
        Ok(())
    }

    /// Leaves every record waiting for a review.
    pub fn forget_reasons(&mut self, scope: &mut Scope) {
        self.retries.clear(scope);
        self.appointments.clear(scope);
        self.lines.clear(scope);
    }

    pub fn park(&mut self, scope: &mut Scope, offsets: Range<u64>, ready: Ready, until: Option<Until>) {
        self.records += length(&offsets);
        self.parked.insert(scope, offsets.end - 1, Parked { first: offsets.start, ready, until });
    }

    fn park_with_alarm(&mut self, scope: &mut Scope, offsets: Range<u64>, ready: Ready, until: Until) {
        self.set_alarm(scope, &offsets, until);
        self.park(scope, offsets, ready, Some(until));
    }

    fn set_alarm(&mut self, scope: &mut Scope, offsets: &Range<u64>, until: Until) {
        match until {
            Until::RetryMs(time_ms) | Until::AskedMs(time_ms) => {
                self.retries.insert(scope, alarm(time_ms, offsets), length(offsets))
            }
            Until::DueMs(time_ms) => {
                self.appointments.insert(scope, alarm(time_ms, offsets), length(offsets))
            }
        }
    }

    fn next_alarm(&self, clock: Clock) -> Option<u128> {
        let first = if clock == Clock::Lock { self.retries.first() } else { self.appointments.first() };
        first.map(|(alarm, _)| alarm)
    }

    fn take_due(&mut self, scope: &mut Scope, clock: Clock) -> Result<Option<(Range<u64>, Ready)>, Fault> {
        let now_ms = clock.read(scope.context.clocks);
        let Some(alarm) = self.next_alarm(clock).filter(|&alarm| alarm_time(alarm) <= now_ms) else {
            return Ok(None);
        };
        self.records -= match clock {
            Clock::Lock => self.retries.take(scope, alarm)?,
            Clock::Wall => self.appointments.take(scope, alarm)?,
        };
        let last = alarm as u64;
        let parked = self.parked.take(scope, last)?;
        Ok(Some((parked.first..last + 1, parked.ready)))
    }

    pub fn to_row(&self) -> AsideRow {
        AsideRow {
            records: self.records,
            parked: self.parked.to_row(),
            retries: self.retries.to_row(),
            appointments: self.appointments.to_row(),
            links: self.lines.links.to_row(),
            tails: self.lines.tails.to_row(),
        }
    }

    pub fn from_row(row: AsideRow) -> Result<Self, Fault> {
        Ok(Self {
            records: row.records,
            parked: Shelf::from_row(row.parked)?,
            retries: Shelf::from_row(row.retries)?,
            appointments: Shelf::from_row(row.appointments)?,
            lines: Lines { links: Shelf::from_row(row.links)?, tails: Tails::from_row(row.tails)? },
        })
    }
}

fn alarm(time_ms: u64, offsets: &Range<u64>) -> u128 {
    u128::from(time_ms) << 64 | u128::from(offsets.end - 1)
}

fn alarm_time(alarm: u128) -> u64 {
    (alarm >> 64) as u64
}

impl Window {
    /// Puts records that are in no other state where they belong: ready, or aside until their time
    /// and their turn.
    pub(super) fn place(
        &mut self,
        scope: &mut Scope,
        offsets: Range<u64>,
        ready: Ready,
        until: Option<Until>,
    ) -> Result<(), Fault> {
        let reviewed = offsets.start..self.review_from.unwrap_or(u64::MAX).clamp(offsets.start, offsets.end);
        let mut held = match &self.aside {
            Some(aside) => aside.lines.followers_within(scope, reviewed.clone())?,
            None => Default::default(),
        };
        held.extend((reviewed.end < offsets.end).then_some(reviewed.end..offsets.end));
        for free in held.gaps(&offsets) {
            self.place_in_turn(scope, free, ready, until);
        }
        for offsets in held {
            self.aside.get_or_insert_default().park(scope, offsets, ready, until);
        }
        Ok(())
    }

    /// The same, for records that follow no other of their key.
    pub(super) fn place_in_turn(
        &mut self,
        scope: &mut Scope,
        offsets: Range<u64>,
        ready: Ready,
        until: Option<Until>,
    ) {
        let now = scope.context.clocks;
        let is_ahead = |until: &Until| match *until {
            Until::RetryMs(time_ms) | Until::AskedMs(time_ms) => time_ms > now.lock_ms,
            Until::DueMs(time_ms) => time_ms > now.wall_ms,
        };
        let is_crowded = self.ready.len() >= MAX_READY_RANGES;
        match until.filter(is_ahead).or(is_crowded.then_some(Until::DueMs(0))) {
            Some(until) => self.aside.get_or_insert_default().park_with_alarm(scope, offsets, ready, until),
            None => self.make_ready(offsets, ready),
        }
    }

    /// Makes about `wanted` of the records that are due on each clock ready, the longest due first.
    pub(super) fn wake(&mut self, scope: &mut Scope, wanted: u64) -> Result<(), Fault> {
        for clock in Clock::BOTH {
            let enough = self.ready_records + wanted;
            while self.ready_records < enough
                && self.ready.len() < MAX_READY_RANGES
                && let Some(aside) = &mut self.aside
                && let Some((offsets, ready)) = aside.take_due(scope, clock)?
            {
                self.make_ready(offsets, ready);
            }
        }
        Ok(())
    }
}
