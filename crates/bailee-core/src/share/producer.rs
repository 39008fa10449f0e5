//! Idempotent producers: each one's latest batches on each partition, kept as rows.

use bailee_proto::{Append, PartitionId, ProducedBatch, ProducerRow, Reason, Refusal, Sequence};

use crate::coordinator::{Context, Stop};
use crate::rows::{Fault, Key, Tag, scan_while};

/// As many as a Kafka producer may have in flight.
const REMEMBERED_BATCHES: usize = 5;
/// Sequence numbers wrap to 0 after `i32::MAX`.
const SEQUENCE_MODULUS: u64 = 1 << 31;
/// Kafka's default for `producer.id.expiration.ms`.
const IDLE_MS: u64 = 24 * 3600 * 1000;
/// Ids rise with time, so the idle producers are among the first.
const MAX_EXAMINED: usize = 4096;

/// Checks the batch's sequence, and notes that it goes at `first_offset`. If it is a retry of a
/// stored batch, returns that one's offset instead.
pub(super) fn admit(context: &mut Context, append: &Append, first_offset: u64) -> Result<Option<u64>, Stop> {
    let Some(sequence) = append.sequence else { return Ok(None) };
    let key = Key::new(Tag::Producer).partition(append.partition).number(sequence.producer);
    let mut producer = current_epoch(key.load(context.rows)?, sequence)?;

    let is_retry = |batch: &&ProducedBatch| {
        (batch.first_sequence, batch.records, batch.checksum)
            == (sequence.first, append.records, sequence.checksum)
    };
    if let Some(stored) = producer.recent.iter().find(is_retry) {
        return Ok(Some(stored.first_offset));
    }
    let after = |batch: &ProducedBatch| {
        (u64::from(batch.first_sequence) + u64::from(batch.records)) % SEQUENCE_MODULUS
    };
    let expected = producer.recent.last().map_or(0, after);
    if u64::from(sequence.first) != expected {
        let message = format!("the producer sent sequence {} where {expected} is next", sequence.first);
        return Err(Reason::OutOfOrderSequence.because(message).into());
    }

    if producer.recent.len() == REMEMBERED_BATCHES {
        producer.recent.remove(0);
    }
    producer.recent.push(ProducedBatch {
        first_sequence: sequence.first,
        records: append.records,
        first_offset,
        checksum: sequence.checksum,
    });
    producer.written_wall_ms = context.now.wall_ms;
    key.store(context.rows, &producer);
    Ok(None)
}

/// Forgets the producers that have long been silent, and whose records are all below `start_offset`.
pub(super) fn forget_idle(
    context: &mut Context,
    partition: PartitionId,
    start_offset: u64,
) -> Result<(), Fault> {
    let (mut idle, mut examined) = (Vec::new(), 0);
    let keys = Key::new(Tag::Producer).partition(partition).descendants();
    scan_while(context.rows, keys, |key, producer: ProducerRow| {
        if producer.written_wall_ms + IDLE_MS < context.now.wall_ms
            && producer.recent.iter().all(|batch| batch.first_offset < start_offset)
        {
            idle.push(key.to_vec());
        }
        examined += 1;
        Ok(examined < MAX_EXAMINED)
    })?;
    idle.into_iter().for_each(|key| context.rows.delete(key));
    Ok(())
}

/// What is known of the producer in the batch's epoch.
fn current_epoch(stored: Option<ProducerRow>, sequence: Sequence) -> Result<ProducerRow, Refusal> {
    match stored {
        Some(producer) if producer.epoch == sequence.epoch => Ok(producer),
        Some(producer) if producer.epoch > sequence.epoch => Err(Reason::StaleProducerEpoch
            .because(format!("the producer sent epoch {} after {}", sequence.epoch, producer.epoch))),
        // Taking it could put it ahead of the producer's first batch. Stock producers recover from
        // this refusal by themselves, which matters after a topic is recreated.
        None if sequence.first != 0 => Err(Reason::UnknownProducer.because(format!(
            "the producer's first batch on this partition has sequence {}",
            sequence.first
        ))),
        _ => Ok(ProducerRow { epoch: sequence.epoch, ..ProducerRow::default() }),
    }
}
