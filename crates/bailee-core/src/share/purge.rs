//! Dropping the records that wait for a group, while its workers keep what they hold.

use std::ops::Range;

use bailee_proto::{Purge, Purged};

use super::ShareMachine;
use super::retention::MAX_WAITING_RECORDS_PER_TRIM;
use super::window::{Scope, Window};
use crate::coordinator::{Context, Stop};
use crate::rows::Fault;

impl ShareMachine {
    pub(super) fn purge(&mut self, context: &mut Context, purge: &Purge) -> Result<Purged, Stop> {
        let purged = self.with_window(context, purge.window, |window, scope| {
            window.purge(scope, purge.offsets.offsets())
        })??;
        self.sweep_redriven(context, purge.window)?;
        Ok(purged)
    }
}

impl Window {
    fn purge(&mut self, scope: &mut Scope, offsets: Range<u64>) -> Result<Purged, Fault> {
        // Skipping moves the window's end, which must not pass records that are to stay.
        let (first, end) = (offsets.start.min(self.end), offsets.end.min(scope.log.end_offset));
        let parked = self.next_parked(scope, first)?;
        let step = first..parked.map_or(end, |parked| end.min(parked + MAX_WAITING_RECORDS_PER_TRIM));
        let mut records = 0;
        if !step.is_empty() {
            self.begun = true;
            for waiting in self.locked.gaps(&step).collect::<Vec<_>>() {
                records += self.skip(scope, waiting)?;
            }
        }
        // Or they would stay in their keys' lines, all to be passed in the command that ends a line's head.
        if records > 0 && scope.rules.ordered {
            self.begin_review(scope);
        }
        Ok(Purged { records, resume_at: (step.end < end).then_some(step.end) })
    }
}
