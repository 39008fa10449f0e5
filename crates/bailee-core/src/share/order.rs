//! Order by key: each key's unfinished records stand in a line, and only the first may be granted.
//!
//! Keys are known by their hashes. Two that collide share a line, which costs speed and never order.

use std::ops::Range;

use bailee_proto::Link;
use rangemap::RangeSet;

use super::shelf::Shelf;
use super::window::{Scope, Window, overlap};
use crate::rows::Fault;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Lines {
    /// By last offset.
    pub links: Shelf<u64, Link, 3>,
    /// Each key's last link.
    pub tails: Shelf<u64, u64, 4>,
}

impl Lines {
    /// `offsets` all have the key, and come after every record in a line.
    pub fn join(&mut self, scope: &mut Scope, key_hash: u64, offsets: Range<u64>) -> Result<(), Fault> {
        let last = offsets.end - 1;
        let tail = self.tails.replace(scope, key_hash, last)?;
        if let Some(tail) = tail {
            let link = self.links.take(scope, tail)?;
            self.links.insert(scope, tail, Link { next: Some(last), ..link });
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

    /// Removes the first record of the line whose leading link ends at `last`. Returns the link that
    /// then leads, by its last offset and its first.
    fn advance(&mut self, scope: &mut Scope, mut last: u64) -> Result<Option<(u64, u64)>, Fault> {
        let mut link = self.links.take(scope, last)?;
        link.first += 1;
        if link.first > last {
            let Some(next) = link.next else { return self.tails.take(scope, link.key_hash).map(|_| None) };
            (last, link) = (next, self.links.take(scope, next)?);
        }
        self.links.insert(scope, last, Link { leads: true, ..link });
        Ok(Some((last, link.first)))
    }
}

impl Window {
    /// Gives each key of these records, which are now finished, to its next record.
    pub(super) fn pass_keys_on(&mut self, scope: &mut Scope, finished: Range<u64>) -> Result<(), Fault> {
        let Some(aside) = &self.aside else { return Ok(()) };
        for (last, link) in aside.lines.overlapping(scope, finished.clone())? {
            if link.leads && finished.contains(&link.first) {
                self.pass_key_on(scope, last)?;
            }
        }
        Ok(())
    }

    /// A follower may be locked or finished too, if it was granted before a review put it in line.
    fn pass_key_on(&mut self, scope: &mut Scope, mut last: u64) -> Result<(), Fault> {
        let aside = self.aside.get_or_insert_default();
        while let Some((next_last, head)) = aside.lines.advance(scope, last)?
            && !self.locked.contains_key(&head)
        {
            if let Some((whole, parked)) = aside.next_from(scope, head)?.filter(|(it, _)| it.start <= head) {
                aside.take_part(scope, whole, &(head..head + 1))?;
                self.place_in_turn(scope, head..head + 1, parked.ready, parked.until);
                break;
            }
            last = next_last;
        }
        Ok(())
    }
}
