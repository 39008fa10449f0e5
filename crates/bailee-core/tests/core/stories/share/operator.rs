//! The steps that operators and a leader's chores take.

use bailee_core::share::batch_holding;
use bailee_proto::{
    Append, ClearCopies, CopyMark, CopyPlace, PartitionOffset, ReadProgress, ResetWindows, Seek, Trim,
    Trimmer, WindowKey,
};

use super::{ShareStory, words};
use crate::commands::append;
use crate::stories::Output;
use crate::stories::text::{lines, list, or_refused, parse_span, span};

impl ShareStory {
    pub(super) fn trim(&mut self, by: &str, before: u64) -> Output {
        let by = Trimmer::from_str_name(&by.to_uppercase()).ok_or("no such trimmer")?.into();
        let trimmed = self.replica.call(Trim { partition: words::partition('t'), before, by });
        Ok(or_refused(trimmed, |trimmed| {
            let lost = trimmed
                .unfinished
                .iter()
                .map(|it| format!("{}={}", char::from(it.group.id as u8), it.records));
            format!("the partition starts at {}, unfinished: {}", trimmed.start_offset, list(lost))
        }))
    }

    pub(super) fn reset(&mut self, offset: u64) {
        let (group, partition) = (words::group('a'), words::partition('t'));
        self.starts.insert(WindowKey { group, partition }, 0);
        let starts = vec![PartitionOffset { partition, offset }];
        self.replica.post(ResetWindows { group, rules: self.rules, starts });
    }

    pub(super) fn seek(&mut self, offset: u64) -> String {
        let wanted: Vec<_> = self.replica.machine().wanted_seeks().collect();
        for &seek in &wanted {
            self.replica.call(Seek { offset, ..seek }).unwrap();
        }
        format!("sought: {}", list(wanted.iter().map(|seek| format!("{}s", seek.timestamp / 1000))))
    }

    pub(super) fn progress(&self, group: char) -> String {
        let read = ReadProgress {
            group: words::group(group),
            topics: vec![words::partition('t').topic],
            with_ages: false,
        };
        let progress = self
            .replica
            .machine()
            .progress(&self.replica.rows, &read)
            .unwrap()
            .partitions
            .pop()
            .filter(|it| it.begun);
        progress.map_or("not begun".into(), |it| format!("start={} lag={}", it.start_offset, it.lag))
    }

    pub(super) fn batches(&self) -> String {
        let partition = words::partition('t');
        let offsets = 0..self.replica.machine().end_offset(partition).unwrap();
        let mut kept: Vec<_> =
            offsets.filter_map(|at| batch_holding(&self.replica.rows, partition, at).unwrap()).collect();
        kept.dedup();
        format!("batches {}", list(kept.iter().map(|batch| span(batch.offsets()))))
    }

    pub(super) fn copies(&mut self, before: Option<u64>) -> Output {
        let group = words::group('a');
        self.replica.call(ClearCopies { group, before: before.unwrap_or(0) })?;
        let rows = self.replica.machine().copies(&self.replica.rows, group, 100)?;
        assert_eq!(self.replica.machine().groups_with_copies().count(), usize::from(!rows.is_empty()));
        let describe = |(number, row): &(u64, bailee_proto::CopyRow)| {
            let (offsets, count) = (span(row.dead.offsets.offsets()), row.dead.delivery_count);
            format!("copy {number}: {offsets} {:?} count={count}", row.dead.cause())
        };
        Ok(if rows.is_empty() { "nothing to copy".into() } else { lines(rows.iter().map(describe)) })
    }

    pub(super) fn copy(&mut self, number: u64, offsets: &str) -> Output {
        let offsets = parse_span(offsets)?;
        let [first, last] = [offsets.start, offsets.end - 1].map(|offset| CopyPlace { number, offset });
        let copy = Some(CopyMark { source: words::partition('t'), group: words::group('a'), first, last });
        let appended =
            self.replica.call(Append { copy, ..append(words::partition('u'), offsets.count() as u32) })?;
        Ok(match appended.copied_through {
            Some(place) => format!("already copied through offset {} of copy {}", place.offset, place.number),
            None => format!("copied to {}", appended.first_offset),
        })
    }
}
