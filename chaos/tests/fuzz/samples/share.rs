//! A member's requests, in a live session and about records that it holds.

use std::time::Duration;

use anyhow::Result;
use bailee_chaos::queue::unique;
use bailee_chaos::record::Delivery;
use bailee_chaos::wire::{Ack, text};
use kafka_protocol::messages::GroupId;
use kafka_protocol::messages::share_fetch_request::ForgottenTopic;
use rand::Rng;

use super::Sample;
use crate::scene::{Scene, unless_refused};

const JOIN: i32 = 0;
const LEAVE: i32 = -1;
const OPEN_SESSION: i32 = 0;
const CLOSE_SESSION: i32 = -1;

pub fn heartbeat(scene: &mut Scene, version: i16) -> Result<Sample> {
    let request = scene.member.heartbeat_request();
    let subscription = Some(scene.list(scene.topic_name()));
    let request = match scene.random.random_range(0..4) {
        0 => request,
        1 => request.with_member_epoch(LEAVE),
        2 => request.with_subscribed_topic_names(subscription),
        _ => request
            .with_group_id(scene.either_group())
            .with_member_id(text(&unique("new")))
            .with_member_epoch(JOIN)
            .with_rack_id(Some(text("rack")))
            .with_subscribed_topic_names(subscription),
    };
    Sample::new(scene, version, request)
}

/// Gives each range a type for each offset now and then, and passes each list through the scene.
/// It is a macro because the two requests have the same shape but no type in common.
macro_rules! vary_acknowledgements {
    ($scene:ident, $request:ident) => {
        for topic in &mut $request.topics {
            for partition in &mut topic.partitions {
                for batch in &mut partition.acknowledgement_batches {
                    if $scene.random.random() {
                        let offsets = batch.first_offset..=batch.last_offset;
                        batch.acknowledge_types =
                            offsets.map(|_| $scene.random.random_range(0..=3)).collect();
                    }
                }
                $scene.relist(&mut partition.acknowledgement_batches);
            }
            $scene.relist(&mut topic.partitions);
        }
        $scene.relist(&mut $request.topics);
        if $request.share_session_epoch != OPEN_SESSION && $scene.random.random_ratio(1, 8) {
            $request.share_session_epoch = CLOSE_SESSION;
        }
    };
}

pub fn fetch(scene: &mut Scene, version: i16) -> Result<Sample> {
    let (group, ack) = (scene.either_group(), any_ack(scene, version));
    let mut held = hold_with_holes(scene, &group)?;
    scene.produce()?;
    if ack != Ack::Renew && scene.random.random_ratio(1, 4) {
        scene.member.session_epoch = OPEN_SESSION;
        held.clear();
    }
    let mut request = scene.member.fetch_request(&held, ack, Duration::ZERO).with_group_id(Some(group));
    if version < 2 {
        request.share_acquire_mode = 0;
    }
    if ack == Ack::Renew {
        request = request.with_is_renew_ack(true).with_min_bytes(0).with_max_bytes(0).with_max_records(0);
    }
    if scene.random.random_ratio(1, 4) {
        let partitions = vec![scene.partition()];
        let topic = ForgottenTopic::default().with_topic_id(scene.topic().id).with_partitions(partitions);
        request.forgotten_topics_data = scene.list(topic);
    }
    vary_acknowledgements!(scene, request);
    Sample::new(scene, version, request)
}

pub fn acknowledge(scene: &mut Scene, version: i16) -> Result<Sample> {
    let (group, ack) = (scene.either_group(), any_ack(scene, version));
    let held = hold_with_holes(scene, &group)?;
    let mut request = scene.member.acknowledge_request(&held, ack).with_group_id(Some(group));
    vary_acknowledgements!(scene, request);
    Sample::new(scene, version, request)
}

/// Settles some of the member's records, and for a mutant may go on claiming them.
fn hold_with_holes(scene: &mut Scene, group: &GroupId) -> Result<Vec<Delivery>> {
    let mut all = scene.hold(group)?;
    // The offsets of many ranges would draw every mutation away from the other fields.
    all.truncate(scene.random.random_range(1..=6));
    let (settled, held): (Vec<_>, _) = all.iter().cloned().partition(|_| scene.random.random_ratio(1, 4));
    let ack = scene.one_of(&[Ack::Accept, Ack::Release, Ack::Reject]);
    let request = scene.member.acknowledge_request(&settled, ack).with_group_id(Some(group.clone()));
    unless_refused(scene.member.acknowledge_with(&request))?;
    Ok(if scene.for_mutant && scene.random.random_ratio(1, 4) { all } else { held })
}

fn any_ack(scene: &mut Scene, version: i16) -> Ack {
    let acks = [Ack::Accept, Ack::Release, Ack::Reject, Ack::Renew];
    scene.one_of(if version < 2 { &acks[..3] } else { &acks })
}
