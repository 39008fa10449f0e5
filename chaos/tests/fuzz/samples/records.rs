//! Writing, reading, finding and deleting records.

use anyhow::Result;
use bailee_chaos::wire::log::{
    EARLIEST, LATEST, NEWEST_TIMESTAMP, delete_records_request, epoch_end_request, fetch_request,
    list_offset_request,
};
use bailee_chaos::wire::{batch, produce_request};
use kafka_protocol::messages::InitProducerIdRequest;
use rand::Rng;

use super::Sample;
use crate::batches;
use crate::scene::{Scene, unless_refused};

pub fn init_producer_id(scene: &mut Scene, version: i16) -> Result<Sample> {
    Sample::new(scene, version, InitProducerIdRequest::default().with_transactional_id(None))
}

pub fn produce(scene: &mut Scene, version: i16) -> Result<Sample> {
    let (partition, mut sequence) = (scene.partition(), None);
    if scene.random.random() {
        let connection = &mut scene.member.connection;
        let first = connection.init_producer()?;
        unless_refused(connection.produce(
            &scene.queue.topic,
            partition,
            batch::sequenced(first, &["first"]),
        ))?;
        sequence = Some(first.at(1));
    }
    let batch = batches::sound(&mut scene.random, sequence)?;
    let mut request = produce_request(scene.topic(), partition, batch);
    scene.relist(&mut request.topic_data[0].partition_data);
    scene.relist(&mut request.topic_data);
    Sample::new(scene, version, request)
}

pub fn fetch(scene: &mut Scene, version: i16) -> Result<Sample> {
    let (partition, offset) = (scene.partition(), scene.early_offset());
    let mut request = fetch_request(scene.topic(), partition, offset).with_min_bytes(1);
    scene.relist(&mut request.topics[0].partitions);
    scene.relist(&mut request.topics);
    Sample::new(scene, version, request)
}

pub fn list_offsets(scene: &mut Scene, version: i16) -> Result<Sample> {
    let (past, future) = (1_700_000_000_000, 4_000_000_000_000);
    let newest = if version < 7 { LATEST } else { NEWEST_TIMESTAMP };
    let (partition, timestamp) = (scene.partition(), scene.one_of(&[LATEST, EARLIEST, newest, past, future]));
    let mut request = list_offset_request(scene.topic(), partition, timestamp);
    scene.relist(&mut request.topics[0].partitions);
    scene.relist(&mut request.topics);
    Sample::new(scene, version, request)
}

pub fn delete(scene: &mut Scene, version: i16) -> Result<Sample> {
    let (partition, before) = (scene.partition(), scene.early_offset());
    let mut request = delete_records_request(scene.topic(), partition, before);
    scene.relist(&mut request.topics[0].partitions);
    scene.relist(&mut request.topics);
    Sample::new(scene, version, request)
}

pub fn epoch_end(scene: &mut Scene, version: i16) -> Result<Sample> {
    let partition = scene.partition();
    let mut request = epoch_end_request(scene.topic(), partition);
    scene.relist(&mut request.topics[0].partitions);
    Sample::new(scene, version, request)
}
