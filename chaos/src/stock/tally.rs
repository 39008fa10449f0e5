//! What went wrong for a set of clients.

use std::collections::BTreeMap;
use std::iter::Sum;
use std::time::Instant;

use crate::record::Delivery;

/// One worker's time with one delivery.
#[derive(Clone, Debug)]
pub struct Hold {
    pub worker: usize,
    pub delivery: Delivery,
    pub from: Instant,
    /// When the worker accepted the record, or died.
    pub until: Option<Instant>,
}

/// Records are told apart by value, so one that was stored twice counts as repeated.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// The value of each delivery after a record's first.
    pub repeats: Vec<String>,
    /// The repeats that came while another worker was still at work on the record.
    pub doubly_held: Vec<String>,
    /// The repeats whose delivery count had not risen.
    pub uncounted: Vec<String>,
    /// What the workers' clients reported.
    pub ack_errors: Vec<String>,
    pub produce_errors: Vec<String>,
}

impl Tally {
    /// `holds` are in the order that they began.
    pub fn of(holds: &[Hold]) -> Self {
        let mut tally = Self::default();
        let mut by_value = BTreeMap::<_, Vec<&Hold>>::new();
        for hold in holds {
            let value = &hold.delivery.record.value;
            let earlier = by_value.entry(value).or_default();
            let note = |list: &mut Vec<String>, is_at_fault: &dyn Fn(&Hold) -> bool| {
                list.extend(earlier.iter().any(|earlier| is_at_fault(earlier)).then(|| value.clone()));
            };
            note(&mut tally.repeats, &|_| true);
            note(&mut tally.doubly_held, &|earlier| {
                earlier.worker != hold.worker && earlier.until.is_none_or(|until| until > hold.from)
            });
            note(&mut tally.uncounted, &|earlier| earlier.delivery.count >= hold.delivery.count);
            earlier.push(hold);
        }
        tally
    }
}

impl Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        tallies.fold(Self::default(), |mut total, tally| {
            total.repeats.extend(tally.repeats);
            total.doubly_held.extend(tally.doubly_held);
            total.uncounted.extend(tally.uncounted);
            total.ack_errors.extend(tally.ack_errors);
            total.produce_errors.extend(tally.produce_errors);
            total
        })
    }
}
