//! Deliveries and acknowledgements, to and from the broker's types.

use std::time::Duration;

use bailee_broker::Parcel;
use bailee_proto::v1::acknowledgement::{Extend, Outcome, Reject, Release};
use bailee_proto::v1::{AcknowledgeResponse, Acknowledgement, Delivery, Holdings, RefusedAcknowledgement};
use bailee_proto::{OffsetRange, Receipt, RefusedVerdict, Ruling, Verdict};
use prost::Message;
use tonic::Status;

use crate::records::{read_duration, write_duration, write_record};

pub(crate) fn write_deliveries(parcels: Vec<Parcel>) -> Vec<Delivery> {
    let write = |Parcel { topic, receipt, lock_ms, records }| Delivery {
        topic,
        partition: receipt.window.partition.index,
        records: records.into_iter().map(write_record).collect(),
        delivery_count: receipt.delivery_count,
        receipt: receipt.encode_to_vec().into(),
        lock_duration: write_duration(Duration::from_millis(lock_ms.into())),
    };
    parcels.into_iter().map(write).collect()
}

pub(crate) fn read_holdings(holdings: Holdings) -> Result<Vec<Receipt>, Status> {
    holdings.receipts.iter().map(|receipt| read_receipt(receipt)).collect()
}

fn read_receipt(bytes: &[u8]) -> Result<Receipt, Status> {
    // Missing fields are read as zeros, so a receipt that was cut short is known by its length.
    let receipt = Receipt::decode(bytes).ok().filter(|receipt| receipt.encoded_len() == bytes.len());
    receipt.ok_or_else(|| Status::invalid_argument("a receipt is not one that a delivery came with"))
}

pub(crate) fn read_verdicts(acknowledgements: Vec<Acknowledgement>) -> Result<Vec<Verdict>, Status> {
    acknowledgements.into_iter().map(read_verdict).collect()
}

fn read_verdict(
    Acknowledgement { receipt, mut offsets, outcome }: Acknowledgement,
) -> Result<Verdict, Status> {
    let (ruling, duration, reason) = match outcome {
        Some(Outcome::Accept(())) => (Ruling::Finish, None, String::new()),
        Some(Outcome::Release(Release { delay, reason })) => (Ruling::Retry, delay, reason),
        Some(Outcome::Reject(Reject { reason })) => (Ruling::Bury, None, reason),
        Some(Outcome::Extend(Extend { duration })) => (Ruling::Extend, duration, String::new()),
        Some(Outcome::PutBack(())) => (Ruling::PutBack, None, String::new()),
        None => {
            return Err(Status::invalid_argument(
                "an acknowledgement needs accept, release, reject, extend or put_back",
            ));
        }
    };
    offsets.sort_unstable();
    let runs = offsets.chunk_by(|offset, next| next - offset <= 1);
    let ranges = runs.map(|run| OffsetRange { first: run[0], end: run[run.len() - 1].saturating_add(1) });
    // Rounded up, so that no delay is cut short. The broker refuses what is too long.
    let milliseconds = |it: Duration| it.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(u32::MAX);
    Ok(Verdict {
        receipt: read_receipt(&receipt)?,
        ranges: ranges.collect(),
        ruling: ruling.into(),
        duration_ms: duration.map(read_duration).transpose()?.map(milliseconds),
        reason: Some(reason).filter(|reason| !reason.is_empty()),
    })
}

pub(crate) fn write_refused(id: u64, refused: Vec<RefusedVerdict>) -> AcknowledgeResponse {
    let write = |RefusedVerdict { index, ranges, refusal }| RefusedAcknowledgement {
        index,
        offsets: ranges.iter().flat_map(OffsetRange::offsets).collect(),
        message: refusal.message,
    };
    AcknowledgeResponse { id, refused: refused.into_iter().map(write).collect() }
}
