//! The `bailee-deliver-at` header and the group's delay. `tests/ecosystem` sends the header with stock clients.

use std::io::Write;
use std::time::Instant;

use anyhow::Result;
use bailee_chaos::queue::{DELAY, LOCK_CAP, Queue};
use bailee_chaos::record::{delivered, records, values};
use bailee_chaos::scenario::on_queue;
use bailee_chaos::wait::{PATIENCE, until};
use bailee_chaos::wire::batch::{self, DELIVER_AT, RECORDS, now_ms, record, timed};
use bailee_chaos::wire::groups::Progress;
use bailee_chaos::wire::{Ack, Member, assert_refused_naming, text};
use bytes::Bytes;
use kafka_protocol::ResponseError::InvalidRecord;
use kafka_protocol::records::{Compression, Record};

use super::{HOUR, after_each_outage, assert_waited, on_three_nodes};

const WEEK_MS: u64 = 7 * 86_400_000;

/// A record whose value is its due time.
fn due_at(time: u64) -> Record {
    timed(&time.to_string(), time)
}

/// Accepts `count` records of [`due_at`], none of which may be early. Returns their offsets, sorted.
fn accept_when_due(member: &mut Member, count: usize) -> Result<Vec<i64>> {
    let mut offsets = Vec::new();
    while offsets.len() < count {
        let held = member.take()?;
        let now = now_ms();
        for delivery in &held {
            assert!(delivery.record.value.parse::<u64>()? <= now, "{delivery:?} came at {now}");
            assert_eq!(delivery.count, 1);
            offsets.push(delivery.record.offset);
        }
        member.acknowledge(&held, Ack::Accept)?;
    }
    offsets.sort();
    Ok(offsets)
}

#[test]
fn each_record_of_a_batch_comes_at_its_own_time_in_every_group() {
    on_queue(1, |queue| {
        let mut member = queue.join()?;
        let now = now_ms();
        queue.produce_records(0, [WEEK_MS, 900, 300, 0, 600].map(|wait| due_at(now + wait)))?;
        assert_eq!(accept_when_due(&mut member, 4)?, [1, 2, 3, 4]);
        assert_eq!(queue.progress(0)?, Progress { start: 0, lag: 1 });

        let newcomer = Queue::open(queue.node, &queue.topic.name)?;
        assert_eq!(accept_when_due(&mut newcomer.join()?, 4)?, [1, 2, 3, 4]);
        Ok(())
    });
}

#[test]
fn a_waiting_fetch_wakes_when_a_record_falls_due() {
    on_queue(1, |queue| {
        let mut member = queue.join()?;
        let due = now_ms() + 500;
        let stored = queue.produce_records(0, [due_at(due)])?;
        assert_eq!(member.fetch(PATIENCE / 2)?, delivered(&stored, 1));
        assert!(now_ms() >= due, "the record came early");
        Ok(())
    });
}

#[test]
fn a_past_time_means_now_and_white_space_is_ignored() {
    on_queue(1, |queue| {
        let later = format!(" {}\n", now_ms() + WEEK_MS);
        let times = [&later, &i64::MAX.to_string(), "0", "-5", " 1 ", &(now_ms() - 1000).to_string()];
        let stored = queue.produce_records(0, times.map(|time| timed("job", time)))?;
        assert_eq!(queue.remaining()?, delivered(&stored[2..], 1));
        Ok(())
    });
}

#[test]
fn of_two_such_headers_the_last_counts() {
    // The encoder keeps one header of a name, so the second is renamed afterwards.
    let stand_in = DELIVER_AT.to_uppercase();
    on_queue(1, |queue| {
        let later = now_ms() + WEEK_MS;
        for (value, first, last) in [("later", 0, later), ("now", later, 0)] {
            let mut record = timed(value, first);
            record.headers.insert(text(&stand_in), Some(last.to_string().into()));
            let batch = batch::of([record]);
            let at = batch.windows(stand_in.len()).position(|name| name == stand_in.as_bytes()).unwrap();
            let batch = batch::resealed(&batch::overwritten(&batch, at, DELIVER_AT.as_bytes()));
            queue.connect()?.produce(&queue.topic, 0, batch)?;
        }
        assert_eq!(values(&records(&queue.remaining()?)), ["now"]);
        Ok(())
    });
}

/// A batch of `records` in each codec.
fn in_every_codec(records: &[Record]) -> Result<[Bytes; 5]> {
    let plain = &batch::of(records.to_vec())[RECORDS..];
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(plain)?;
    let mut lz4 = lz4::EncoderBuilder::new().block_mode(lz4::BlockMode::Independent).build(Vec::new())?;
    lz4.write_all(plain)?;
    let encoded = [
        (Compression::None, plain.to_vec()),
        (Compression::Gzip, gzip.finish()?),
        (Compression::Snappy, snap::raw::Encoder::new().compress_vec(plain)?),
        (Compression::Lz4, lz4.finish().0),
        (Compression::Zstd, zstd::encode_all(plain, 1)?),
    ];
    Ok(encoded.map(|(codec, bytes)| batch::forged(codec, records.len() as i32, &bytes)))
}

#[test]
fn the_header_is_found_inside_compressed_batches() {
    on_queue(1, |queue| {
        let (mut member, due) = (queue.join()?, now_ms() + 700);
        for batch in in_every_codec(&[due_at(due + WEEK_MS), due_at(due), record("now")])? {
            queue.connect()?.produce(&queue.topic, 0, batch)?;
        }
        // The raw client reads no compressed records, but their offsets tell enough.
        let mut offsets = Vec::new();
        until("ten records", || {
            let response = member.send_fetch(&member.fetch_request(&[], Ack::Accept, PATIENCE / 2))?;
            let partitions = response.responses.iter().flat_map(|topic| &topic.partitions);
            for range in partitions.flat_map(|partition| &partition.acquired_records) {
                offsets.extend(range.first_offset..=range.last_offset);
            }
            assert!(now_ms() >= due || offsets.iter().all(|offset| offset % 3 == 2), "{offsets:?}");
            Ok((offsets.len() >= 10).then_some(()))
        })?;
        offsets.sort();
        assert_eq!(offsets, Vec::from_iter((0..15).filter(|offset| offset % 3 != 0)));
        Ok(())
    });
}

#[test]
fn a_header_that_is_no_number_is_refused_with_its_whole_batch() {
    on_queue(1, |queue| {
        let mut bad = Vec::from(
            ["", " ", "soon", "1.5", "1e12", "1 2", "0x10", "2030-01-01T00:00:00Z", "99999999999999999999"]
                .map(|time| timed("bad", time)),
        );
        for value in [None, Some(Bytes::copy_from_slice(&now_ms().to_be_bytes()))] {
            bad.push(Record { headers: [(text(DELIVER_AT), value)].into(), ..record("bad") });
        }
        let mut producer = queue.connect()?;
        for bad in bad {
            println!("{:?}", bad.headers);
            for batch in in_every_codec(&[record("before"), bad, due_at(0)])? {
                assert_refused_naming(producer.produce(&queue.topic, 0, batch), InvalidRecord, DELIVER_AT);
            }
        }
        assert_eq!(queue.offsets(0)?, 0..0);
        assert_eq!(producer.produce(&queue.topic, 0, batch::plain(&["sound"]))?, 0);
        Ok(())
    });
}

#[test]
fn a_groups_delay_runs_from_the_append_and_holds_back_no_other_group() {
    on_queue(1, |queue| {
        let idle = Queue::open(queue.node, &queue.topic.name)?;
        idle.set(DELAY, HOUR)?;
        queue.set(DELAY, "500")?;
        let (mut member, mut idler) = (queue.join()?, idle.join()?);
        // The producer's timestamp counts for nothing.
        for age_ms in [60_000, -60_000] {
            let start = Instant::now();
            let stored = queue.produce_records(0, [batch::aged("job", age_ms)])?;
            assert_eq!(member.accept(1)?, delivered(&stored, 1));
            assert_waited(start, 500);
        }
        assert_eq!(idler.poll()?, []);
        Ok(())
    });
}

#[test]
fn with_a_header_and_a_delay_the_later_time_counts() {
    on_queue(1, |queue| {
        queue.set(DELAY, "400")?;
        let (mut member, start, now) = (queue.join()?, Instant::now(), now_ms());
        queue.produce_records(0, [due_at(now + 1)])?;
        assert_eq!(accept_when_due(&mut member, 1)?, [0]);
        assert_waited(start, 400);

        queue.produce_records(0, [due_at(now_ms() + 800)])?;
        assert_eq!(accept_when_due(&mut member, 1)?, [1]);
        Ok(())
    });
}

#[test]
fn a_changed_delay_applies_to_records_not_yet_delivered_and_never_to_a_retry() {
    on_queue(1, |queue| {
        let mut member = queue.join()?;
        let retried = queue.fill(1)?;
        let held = member.take()?;
        let stored = queue.fill(3)?;
        queue.produce_records(0, [due_at(now_ms() + WEEK_MS)])?;

        queue.set(DELAY, HOUR)?;
        member.acknowledge(&held, Ack::Release)?;
        assert_eq!(member.accept(1)?, delivered(&retried, 2));
        assert_eq!(member.poll()?, []);

        queue.set(DELAY, "0")?;
        assert_eq!(queue.drain(&mut member)?, delivered(&stored, 1));
        Ok(())
    });
}

#[test]
fn records_due_next_week_block_nothing_and_every_wait_outlives_outages() {
    const LATER: u64 = 10_000;
    on_three_nodes(1, |cluster, queue| {
        queue.set(LOCK_CAP, "100")?;
        let delayed = Queue::open(queue.node, &queue.topic.name)?;
        delayed.set(DELAY, HOUR)?;
        let (mut member, mut idler) = (queue.join()?, delayed.join()?);
        let next_week = now_ms() + WEEK_MS;
        queue.produce_records(0, (0..LATER).map(|index| due_at(next_week + index % 977)))?;
        assert_eq!(queue.drain(&mut member)?, []);

        let soon = |queue: &Queue| queue.produce_records(0, [due_at(now_ms() + 1500)]);
        let mut pending = soon(&queue)?;
        let queue = after_each_outage(cluster, &queue, |queue| {
            (member.connection, idler.connection) = (queue.connect()?, queue.connect()?);
            assert_eq!(idler.poll()?, []);
            assert_eq!(accept_when_due(&mut member, 1)?, [pending[0].offset]);
            pending = soon(queue)?;
            Ok(())
        })?;
        assert_eq!(queue.progress(0)?, Progress { start: 0, lag: LATER as i64 + 1 });

        delayed.via(queue.node).set(DELAY, "0")?;
        assert_eq!(idler.take()?[0].record.offset, LATER as i64);
        Ok(())
    });
}
