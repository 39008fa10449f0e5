//! ListOffsets and DeleteRecords.

use std::time::UNIX_EPOCH;

use anyhow::Result;
use bailee_chaos::wire::log::{
    EARLIEST, LATEST, NEWEST_TIMESTAMP, delete_records_request, list_offset_request,
};
use bailee_chaos::wire::{Topic, batch};
use kafka_protocol::messages::ListOffsetsRequest;
use kafka_protocol::records::Record;

use super::interview::{Interview, missing_topic};

/// Of the records, batch by batch, in milliseconds after the log's first. They do not ascend.
const STAMPS: [&[i64]; 3] = [&[0, 20, 10], &[50, 70, 70], &[40, 60]];

struct Log {
    topic: Topic,
    /// Recent, so that retention leaves the records alone.
    first_stamp: i64,
}

pub fn ask(it: &mut Interview) -> Result<()> {
    let log = Log { topic: it.topic("stamped", 2)?, first_stamp: UNIX_EPOCH.elapsed()?.as_millis() as i64 };
    log.list_all(it, "an empty log")?;
    for stamps in STAMPS {
        let records =
            stamps.iter().map(|stamp| Record { timestamp: log.first_stamp + stamp, ..batch::record("v") });
        it.connection.produce(&log.topic, 0, batch::of(records))?;
    }
    log.list_all(it, "a full log")?;

    let latest = |topic: &Topic, partition| list_offset_request(topic, partition, LATEST);
    let at_epoch = |epoch| {
        let mut request = latest(&log.topic, 0);
        request.topics[0].partitions[0].current_leader_epoch = epoch;
        request
    };
    let mut twice = latest(&log.topic, 0);
    twice.topics[0].partitions.extend(latest(&log.topic, 0).topics.remove(0).partitions);
    log.list(it, "a missing topic", 11, &latest(&missing_topic(), 0))?;
    log.list(it, "a missing partition", 11, &latest(&log.topic, 2))?;
    log.list(it, "a negative partition", 11, &latest(&log.topic, -1))?;
    log.list(it, "one partition twice", 11, &twice)?;
    log.list(it, "committed records", 11, &latest(&log.topic, 0).with_isolation_level(1))?;
    log.list(it, "the current leader epoch", 11, &at_epoch(0))?;
    log.list(it, "a future leader epoch", 11, &at_epoch(5))?;
    log.list(it, "the newest stamp in version 6", 6, &list_offset_request(&log.topic, 0, NEWEST_TIMESTAMP))?;

    delete(it, "of a missing topic", &missing_topic(), 0, 0)?;
    delete(it, "of a missing partition", &log.topic, 2, 0)?;
    delete(it, "of an empty log", &log.topic, 1, LATEST)?;
    for before in [-2, 9, 0, 4, 2] {
        delete(it, &format!("before {before}"), &log.topic, 0, before)?;
    }
    log.list_all(it, "a log cut inside a batch")?;
    delete(it, "up to the end", &log.topic, 0, LATEST)?;
    log.list_all(it, "an emptied log")
}

impl Log {
    fn list_all(&self, it: &mut Interview, state: &str) -> Result<()> {
        // Below -3 are the marks of tiered storage, and then one that means nothing.
        for mark in [LATEST, EARLIEST, NEWEST_TIMESTAMP, -4, -5, -6, -7] {
            self.list(
                it,
                &format!("{state} at mark {mark}"),
                11,
                &list_offset_request(&self.topic, 0, mark),
            )?;
        }
        for stamp in [-5, 10, 21, 60, 71] {
            let request = list_offset_request(&self.topic, 0, self.first_stamp + stamp);
            self.list(it, &format!("{state} at time {stamp}"), 11, &request)?;
        }
        Ok(())
    }

    fn list(&self, it: &mut Interview, what: &str, version: i16, request: &ListOffsetsRequest) -> Result<()> {
        it.ask(&format!("list offsets: {what}"), version, request, |listed| {
            let found = listed.topics.iter().flat_map(|topic| &topic.partitions);
            let stamp = |stamp: i64| (stamp >= 0).then(|| stamp - self.first_stamp);
            Vec::from_iter(found.map(|it| (it.error_code, it.offset, stamp(it.timestamp))))
        })
    }
}

fn delete(it: &mut Interview, which: &str, topic: &Topic, partition: i32, before: i64) -> Result<()> {
    it.ask(
        &format!("delete records {which}"),
        2,
        &delete_records_request(topic, partition, before),
        |deleted| {
            let results = deleted.topics.iter().flat_map(|topic| &topic.partitions);
            Vec::from_iter(results.map(|result| (result.error_code, result.low_watermark)))
        },
    )
}
