//! Views of offset messages as standard ranges.

use std::ops::Range;

use crate::{AckRange, GrantedRange, IndexedBatch, OffsetRange};

macro_rules! offsets {
    ($($message:ident),+) => {$(
        impl $message {
            pub fn offsets(&self) -> Range<u64> {
                self.first..self.end
            }
        }
    )+};
}

offsets!(AckRange, GrantedRange, OffsetRange);

impl From<Range<u64>> for OffsetRange {
    fn from(range: Range<u64>) -> Self {
        Self { first: range.start, end: range.end }
    }
}

impl IndexedBatch {
    pub fn offsets(&self) -> Range<u64> {
        self.first_offset..self.first_offset + u64::from(self.records)
    }
}
