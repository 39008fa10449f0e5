//! Order by key: each key's unfinished records stand in a line, and only the first may be granted.
//!
//! Keys are known by their hashes. Two that collide share a line, which costs speed and never order.

use std::ops::Range;

use bailee_proto::{Link, Parked};
use rangemap::RangeSet;

use super::shelf::Shelf;
use super::tails::Tails;
use super::window::{Scope, Window, length, overlap};
use crate::rows::Fault;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Lines {
    /// By last offset.
    pub links: Shelf<u64, Link, 3>,
    pub tails: Tails,
}

impl Lines {
    /// `offsets` all have the key, and come after every record in a line.
    pub fn join(&mut self, scope: &mut Scope, key_hash: u64, offsets: Range<u64>) -> Result<(), Fault> {
        let last = offsets.end - 1;
        let tail = self.tails.replace(scope, key_hash, last)?;
        if let Some(tail) = tail {
            self.links.update(scope, tail, |link| Link { next: Some(last), ..link })?;
        }
        self.links.insert(
            scope,
            last,
            Link { first: offsets.start, key_hash, next: None, leads: tail.is_none() },
        );
        Ok(())
    }

    /// The records that stand behind another.
    pub fn followers_within(&self, scope: &Scope, offsets: Range<u64>) -> Result<RangeSet<u64>, Fault> {
        let links = self.overlapping(scope, offsets.clone())?.into_iter();
        let followers = links.map(|(last, link)| link.first + u64::from(link.leads)..last + 1);
        Ok(followers.map(|followers| overlap(&followers, &offsets)).filter(|it| !it.is_empty()).collect())
    }

    pub fn clear(&mut self, scope: &mut Scope) {
        self.links.clear(scope);
        self.tails.clear(scope);
    }

    fn overlapping(&self, scope: &Scope, offsets: Range<u64>) -> Result<Vec<(u64, Link)>, Fault> {
        let mut links = self.links.list(scope, offsets.clone(), usize::MAX)?;
        if links.last().is_none_or(|&(last, _)| last + 1 < offsets.end) {
            let next = self.links.list(scope, offsets.end..u64::MAX, 1)?.pop();
            links.extend(next.filter(|(_, link)| link.first < offsets.end));
        }
        Ok(links)
    }

    /// Removes the first record of the line whose leading link ends at `last`.
    fn advance(&mut self, scope: &mut Scope, last: u64) -> Result<Option<Head>, Fault> {
        let link = self.links.take(scope, last)?;
        if link.first < last {
            self.links.insert(scope, last, Link { first: link.first + 1, ..link });
            return Ok(Some(Head { offset: link.first + 1, last }));
        }
        let Some(last) = link.next else { return self.tails.take(scope, link.key_hash).map(|_| None) };
        let next = self.links.update(scope, last, |next| Link { leads: true, ..next })?;
        Ok(Some(Head { offset: next.first, last }))
    }
}

/// The first record of a line, and the last offset of its link.
struct Head {
    offset: u64,
    last: u64,
}

impl Window {
    /// Gives each key of these records, which are now finished, to its next record.
    pub(super) fn pass_keys_on(&mut self, scope: &mut Scope, finished: Range<u64>) -> Result<(), Fault> {
        let Some(aside) = &self.aside else { return Ok(()) };
        let links = aside.lines.overlapping(scope, finished.clone())?.into_iter();
        let leading = links.filter(|(_, link)| link.leads && finished.contains(&link.first));
        let mut moving: Vec<_> = leading.map(|(last, _)| last).collect();
        while !moving.is_empty() {
            let (lines, mut heads) = (&mut self.aside.get_or_insert_default().lines, Vec::new());
            for last in moving.drain(..) {
                heads.extend(lines.advance(scope, last)?);
            }
            heads.sort_unstable_by_key(|head| head.offset);
            for run in heads.chunk_by(|head, next| head.offset + 1 == next.offset) {
                let parked = self.unpark(scope, run[0].offset..run[0].offset + run.len() as u64)?;
                // A head may be locked or finished too, if it was granted before a review put it in line.
                let is_finished = |head: &&Head| {
                    !parked.iter().any(|it| it.contains(&head.offset))
                        && !self.locked.contains_key(&head.offset)
                };
                if parked.iter().map(length).sum::<u64>() < run.len() as u64 {
                    moving.extend(run.iter().filter(is_finished).map(|head| head.last));
                }
            }
        }
        Ok(())
    }

    /// Gives their turn to those of `heads` that are parked, and returns them.
    fn unpark(&mut self, scope: &mut Scope, heads: Range<u64>) -> Result<Vec<Range<u64>>, Fault> {
        let found = self.aside.get_or_insert_default().overlapping(scope, heads.clone(), usize::MAX)?;
        let unpark = |(whole, parked): (Range<u64>, Parked)| {
            let part = overlap(&whole, &heads);
            self.aside.get_or_insert_default().take_part(scope, whole, &part)?;
            self.place_in_turn(scope, part.clone(), parked.ready, parked.until);
            Ok(part)
        };
        found.into_iter().map(unpark).collect()
    }
}
