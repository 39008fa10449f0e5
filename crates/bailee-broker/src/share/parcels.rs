//! A grant as loose records, unpacked a message at a time: its batches may inflate a thousandfold.

use std::collections::VecDeque;
use std::sync::Arc;

use bailee_batch::{SharedRecord, Unpacked};
use bailee_proto::{IndexedBatch, Receipt, Refusal, Ruling, Session, Verdict, WindowKey};
use bytes::Bytes;

use super::fetch::Haul;
use crate::read::{MESSAGE_BYTES, weigh};
use crate::{Broker, produce};

/// About what a receipt and its numbers take in a message.
const PARCEL_OVERHEAD_BYTES: usize = 100;

/// Neighbouring records of one delivery.
pub struct Parcel {
    pub topic: String,
    pub receipt: Receipt,
    pub lock_ms: u32,
    pub records: Vec<SharedRecord>,
}

pub struct Parcels {
    broker: Arc<Broker>,
    lock_ms: u32,
    /// What is still to be unpacked, in the order of `batches`.
    receipts: VecDeque<Receipt>,
    batches: VecDeque<(WindowKey, IndexedBatch, Bytes)>,
    /// The first of them.
    opened: Option<Unpacked>,
}

impl Parcels {
    pub(super) fn new(broker: Arc<Broker>, session: Session, haul: Haul) -> Self {
        let (mut receipts, mut batches, mut stored) =
            (VecDeque::new(), VecDeque::new(), haul.stored.into_iter());
        for grant in haul.grants {
            let window = WindowKey { group: session.group, partition: grant.partition };
            receipts.extend(grant.ranges.iter().map(|range| Receipt {
                window,
                holder: session.holder,
                offsets: range.offsets().into(),
                delivery_count: range.delivery_count,
                log_index: range.log_index,
            }));
            batches.extend(
                grant.batches.into_iter().zip(&mut stored).map(|(batch, data)| (window, batch, data)),
            );
        }
        Self { broker, lock_ms: haul.lock_ms, receipts, batches, opened: None }
    }

    pub fn is_empty(&self) -> bool {
        self.receipts.is_empty()
    }

    /// As many as fill a message, but at most `records`.
    pub async fn next_message(&mut self, mut records: u64) -> Result<Vec<Parcel>, Refusal> {
        let (mut parcels, mut bytes) = (Vec::new(), 0);
        while bytes < MESSAGE_BYTES
            && records > 0
            && let Some(mut receipt) = self.receipts.pop_front()
        {
            let name = |catalogue: &bailee_core::GroupMachine| {
                catalogue.topic(receipt.window.partition.topic).map(|topic| topic.name.clone())
            };
            // Otherwise the topic has just been deleted.
            let Ok(topic) = self.broker.node.catalogue(name) else { continue };
            bytes += topic.len() + PARCEL_OVERHEAD_BYTES;
            let whole = receipt.offsets.offsets();
            let wanted = whole.start..whole.end.min(whole.start.saturating_add(records));
            let mut unpacked = Vec::with_capacity((wanted.end - wanted.start) as usize);
            let mut next = wanted.start;
            while next < wanted.end && (bytes < MESSAGE_BYTES || unpacked.is_empty()) {
                let (batch, batch_end) = self.open(receipt.window, next).await?;
                while next < wanted.end.min(batch_end) && (bytes < MESSAGE_BYTES || unpacked.is_empty()) {
                    let record = batch.read(next).map_err(produce::refusal)?;
                    (bytes, next) = (bytes + weigh(&record), next + 1);
                    unpacked.push(record);
                }
            }
            if next < whole.end {
                self.receipts.push_front(Receipt { offsets: (next..whole.end).into(), ..receipt });
            }
            receipt.offsets.end = next;
            records -= next - whole.start;
            parcels.push(Parcel { topic, receipt, lock_ms: self.lock_ms, records: unpacked });
        }
        Ok(parcels)
    }

    /// The batch that holds the offset, and where it ends.
    async fn open(&mut self, window: WindowKey, offset: u64) -> Result<(&mut Unpacked, u64), Refusal> {
        while self
            .batches
            .front()
            .is_some_and(|(of, batch, _)| *of != window || batch.offsets().end <= offset)
        {
            self.batches.pop_front();
            self.opened = None;
        }
        let lacking = || bailee_proto::Reason::Internal.because("a grant lacks a batch");
        let (_, batch, data) = self.batches.front().ok_or_else(lacking)?;
        let opened = match self.opened.take() {
            Some(opened) => opened,
            None => self.broker.unpack(data, batch.first_offset).await?,
        };
        Ok((self.opened.insert(opened), batch.offsets().end))
    }

    /// Returns what has not been unpacked to the group, uncounted. If that fails, its locks expire.
    pub async fn put_back(self) {
        if !self.is_empty() {
            drop(self.broker.judge(self.receipts.into_iter().map(put_back).collect()).await);
        }
    }
}

pub(super) fn put_back(receipt: Receipt) -> Verdict {
    Verdict { receipt, ranges: vec![receipt.offsets], ruling: Ruling::PutBack.into(), ..Verdict::default() }
}
