//! Acquisition: which records a budget buys from a window.
//!
//! First what the member is owed again, then redeliveries, then new records. Within the lock cap,
//! the result is Kafka's.

use std::collections::BTreeMap;
use std::ops::Range;

use bailee_proto::{Budget, Fairness, Grant, GrantedRange, History, HolderId, IndexedBatch, Lock, Ready};

use super::window::{Scope, Window, length};
use crate::rows::Fault;

/// What is left of a budget, as it passes from partition to partition.
pub(super) struct Purse {
    budget: Budget,
    /// Not passed even to reach the end of a batch.
    most_records: u64,
    records_spent: u64,
    bytes_spent: u64,
    /// A batch did not fit. Smaller ones must not overtake it.
    out_of_bytes: bool,
}

impl Purse {
    /// `backlog` is what the group could acquire from the member's partitions.
    pub fn new(budget: Budget, backlog: u64) -> Self {
        Self {
            budget,
            most_records: most_records(&budget, backlog),
            records_spent: 0,
            bytes_spent: 0,
            out_of_bytes: false,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.records_left() == 0 || self.out_of_bytes
    }

    fn records_left(&self) -> u64 {
        u64::from(self.budget.records).saturating_sub(self.records_spent).min(self.most_left())
    }

    fn most_left(&self) -> u64 {
        self.most_records - self.records_spent
    }

    /// The first batch always fits, or a large record would block its partition for ever.
    fn pay_for(&mut self, batch: &IndexedBatch) -> bool {
        let total = self.bytes_spent + u64::from(batch.bytes);
        self.out_of_bytes |= self.bytes_spent > 0 && total > u64::from(self.budget.bytes);
        if !self.out_of_bytes {
            self.bytes_spent = total;
        }
        !self.out_of_bytes
    }
}

/// The most that a budget buys: its own exact limit, or the member's fair share of the backlog.
pub fn most_records(budget: &Budget, backlog: u64) -> u64 {
    let share = budget.fairness.map_or(u64::MAX, |Fairness { members, least, most }| {
        backlog.div_ceil(members.max(1).into()).max(least.into()).min(most.into()).max(1)
    });
    if budget.exact { share.min(budget.records.into()) } else { share }
}

/// One partition's grant, while it is being made.
struct Basket<'a, 'b, 'c> {
    scope: &'a mut Scope<'b, 'c>,
    purse: &'a mut Purse,
    holder: HolderId,
    ranges: Vec<GrantedRange>,
    /// By first offset.
    batches: BTreeMap<u64, IndexedBatch>,
}

impl Basket<'_, '_, '_> {
    /// Pays for the batches that hold `offsets`, and returns where the last affordable one ends.
    fn pay_for(&mut self, offsets: &Range<u64>) -> Result<u64, Fault> {
        let mut reach = offsets.start;
        if let Some((_, paid)) = self.batches.range(..=offsets.start).next_back() {
            reach = reach.max(paid.offsets().end);
        }
        if reach < offsets.end {
            self.scope.recent.walk(self.scope.context.rows, self.scope.key.partition, reach, |batch| {
                let paid = self.batches.contains_key(&batch.first_offset) || self.purse.pay_for(&batch);
                if paid {
                    reach = batch.offsets().end;
                    self.batches.insert(batch.first_offset, batch);
                }
                paid && reach < offsets.end
            })?;
        }
        Ok(reach)
    }

    /// Pays for the first `at_most` of records that were delivered before, as far as it can.
    fn afford(&mut self, offsets: Range<u64>, at_most: u64) -> Result<Option<Range<u64>>, Fault> {
        let at_most = at_most.min(self.purse.most_left());
        let wanted = offsets.start..offsets.start + length(&offsets).min(at_most);
        let paid = wanted.start..wanted.end.min(self.pay_for(&wanted)?);
        Ok((!paid.is_empty()).then_some(paid))
    }

    /// Counts a delivery of `offsets`, and returns their lock.
    fn deliver(&mut self, offsets: &Range<u64>, before: History) -> Lock {
        let history = History { delivery_count: before.delivery_count + 1, ..before };
        let (since_wall_ms, log_index) = (self.scope.context.now.wall_ms, self.scope.context.position.index);
        self.purse.records_spent += length(offsets);
        self.ranges.push(GrantedRange {
            first: offsets.start,
            end: offsets.end,
            delivery_count: history.delivery_count,
            log_index,
        });
        Lock {
            history,
            holder: self.holder,
            deadline_ms: self.scope.deadline_ms(),
            since_wall_ms,
            log_index,
            ..Lock::default()
        }
    }
}

impl Window {
    pub(super) fn acquire(
        &mut self,
        scope: &mut Scope,
        holder: HolderId,
        purse: &mut Purse,
    ) -> Result<Option<Grant>, Fault> {
        let mut basket = Basket { scope, purse, holder, ranges: Vec::new(), batches: BTreeMap::new() };
        self.offer_again(&mut basket)?;
        let company = self.redeliver(&mut basket)?;
        if company == Company::Welcome && self.screened_end(&basket.scope.rules, &basket.scope.log).is_none()
        {
            self.deliver_new(&mut basket)?;
        }
        let Basket { mut ranges, batches, .. } = basket;
        ranges.sort_unstable_by_key(|range| range.first);
        let batches = batches.into_values().collect();
        Ok((!ranges.is_empty()).then_some(Grant { partition: scope.key.partition, ranges, batches }))
    }

    fn offer_again(&mut self, basket: &mut Basket) -> Result<(), Fault> {
        for (offsets, held) in self.owed_to(basket.holder).collect::<Vec<_>>() {
            if basket.purse.is_empty() || basket.scope.rules.paused {
                break;
            }
            if let Some(offsets) = basket.afford(offsets, u64::MAX)? {
                let lock = Lock { doubled: true, ..basket.deliver(&offsets, held.history) };
                self.relock(offsets, lock);
            }
        }
        Ok(())
    }

    /// Grants the ready records, a cohort at a time.
    fn redeliver(&mut self, basket: &mut Basket) -> Result<Company, Fault> {
        let rules = basket.scope.rules;
        while let Some((_, first)) = self.ready.first_range_value() {
            if basket.purse.is_empty() || self.room(&rules) == 0 {
                return Ok(Company::Unwelcome);
            }
            let cohort = first.history.cohort.offsets();
            let members: Vec<_> =
                self.ready.overlapping(&cohort).map(|(at, ready)| (at.clone(), ready.history)).collect();
            let quarantine = |history: &History| quarantine_size(history, rules.delivery_limit);
            let first_suspect = members.iter().position(|(_, history)| quarantine(history).is_some());
            if first_suspect.is_some() && !basket.ranges.is_empty() {
                return Ok(Company::Unwelcome);
            }
            let (mut allowed, spent_before) = (self.room(&rules), basket.purse.records_spent);
            for (place, (offsets, history)) in members.into_iter().enumerate() {
                // As in Kafka, the size is learnt at the first suspect, and is void if already reached.
                let taken = basket.purse.records_spent - spent_before;
                if let Some(size) =
                    quarantine(&history).filter(|&size| first_suspect == Some(place) && size > taken)
                {
                    allowed = allowed.min(size - taken);
                }
                if is_last_attempt(&history, rules.delivery_limit) {
                    allowed = allowed.min(u64::from(basket.ranges.is_empty()));
                }
                let Some(offsets) = basket.afford(offsets, allowed)? else { return Ok(Company::Unwelcome) };
                allowed -= length(&offsets);
                let lock = basket.deliver(&offsets, history);
                self.lock(offsets, lock);
            }
            if first_suspect.is_some() {
                return Ok(Company::Unwelcome);
            }
        }
        Ok(Company::Welcome)
    }

    fn deliver_new(&mut self, basket: &mut Basket) -> Result<(), Fault> {
        let room = self.room(&basket.scope.rules).min(basket.purse.most_left());
        let limit = basket.scope.log.end_offset.min(self.end + room);
        let wanted = self.end..limit.min(self.end + basket.purse.records_left());
        if wanted.is_empty() || basket.purse.is_empty() {
            return Ok(());
        }
        let Budget { exact, cohort_records, .. } = basket.purse.budget;
        let end = basket.pay_for(&wanted)?.min(if exact { wanted.end } else { limit });
        if exact && self.end < end {
            // As in Kafka, the cohort takes in the rest of the last batch, with no delivery counted.
            let last_batch = basket.batches.range(..end).next_back().map(|(_, batch)| batch.offsets());
            let cohort = self.end..last_batch.map_or(end, |batch| batch.end);
            let history = History { delivery_count: 0, cohort: cohort.clone().into() };
            self.make_ready(cohort.clone(), Ready { history, released_by: None });
            self.end = cohort.end;
            let lock = basket.deliver(&(cohort.start..end), history);
            self.lock(cohort.start..end, lock);
        }
        while self.end < end {
            let boundary = basket.batches.range(self.end + u64::from(cohort_records.max(1))..).next();
            let cohort = self.end..boundary.map_or(end, |(&first, _)| first);
            let lock = basket.deliver(&cohort, History { delivery_count: 0, cohort: cohort.clone().into() });
            self.lock(cohort, lock);
        }
        Ok(())
    }
}

/// Whether new records may join a grant's redeliveries.
#[derive(PartialEq)]
enum Company {
    Welcome,
    Unwelcome,
}

/// Poison isolation: once records have failed half their deliveries, their cohort goes out alone,
/// in parts that halve with each attempt, so that one bad record does not kill its neighbours.
fn quarantine_size(history: &History, delivery_limit: u32) -> Option<u64> {
    let threshold = delivery_limit.div_ceil(2).max(2);
    let halvings = history.delivery_count.checked_sub(threshold)? + 1;
    let size = length(&history.cohort.offsets()).checked_shr(halvings).unwrap_or(0);
    Some(size.max(1))
}

/// Such a record goes out alone, so that only its own fault can kill it.
fn is_last_attempt(history: &History, delivery_limit: u32) -> bool {
    delivery_limit > 2 && history.delivery_count + 1 >= delivery_limit
}
