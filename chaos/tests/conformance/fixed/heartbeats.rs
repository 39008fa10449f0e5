//! ShareGroupHeartbeat.

use anyhow::Result;
use bailee_chaos::wire::text;
use kafka_protocol::messages::ShareGroupHeartbeatRequest;

use super::interview::Interview;

pub fn ask(it: &mut Interview) -> Result<()> {
    let queue = it.queue("beating", 2, "earliest")?;
    let joining = queue.stranger()?.heartbeat_request();
    let cases = [
        ("an empty group", joining.clone().with_group_id(text(""))),
        ("a blank group", joining.clone().with_group_id(text(" "))),
        ("an empty member", joining.clone().with_member_id(text(""))),
        ("too long a member", joining.clone().with_member_id(text(&"m".repeat(37)))),
        ("an empty rack", joining.clone().with_rack_id(Some(text("")))),
        ("epoch -2", joining.clone().with_member_epoch(-2)),
        ("joining with null topics", joining.clone().with_subscribed_topic_names(None)),
        ("joining with no topics", joining.clone().with_subscribed_topic_names(Some(vec![]))),
        ("a missing group", joining.clone().with_member_epoch(1)),
        ("leaving a missing group", joining.clone().with_member_epoch(-1)),
    ];
    for (what, request) in cases {
        beat(it, what, &request)?;
    }
    let elsewhere = |topic| {
        joining.clone().with_group_id(text("astray")).with_subscribed_topic_names(Some(vec![text(topic)]))
    };
    beat(it, "joining for a missing topic", &elsewhere("missing"))?;
    beat(it, "joining for an illegal topic", &elsewhere("a b"))?;

    let mut member = queue.join()?;
    let steady = member.heartbeat_request();
    let subscribing = |topics: &[&str]| {
        steady.clone().with_subscribed_topic_names(Some(topics.iter().map(|it| text(it)).collect()))
    };
    beat(it, "a steady member", &steady)?;
    it.note("the heartbeat interval", member.heartbeat()?.heartbeat_interval_ms);
    beat(it, "a rack", &steady.clone().with_rack_id(Some(text("rack"))))?;
    beat(it, "the same subscription", &subscribing(&["beating"]))?;
    beat(it, "a future epoch", &steady.clone().with_member_epoch(member.member_epoch + 9))?;
    beat(it, "an unknown member", &steady.clone().with_member_id(text("unknown")))?;
    beat(
        it,
        "an unknown member leaving",
        &steady.clone().with_member_id(text("unknown")).with_member_epoch(-1),
    )?;

    let second = queue.join()?;
    beat(it, "the first member once a second has joined", &steady)?;
    beat(it, "the previous epoch", &steady)?;
    beat(it, "the second member leaving", &second.heartbeat_request().with_member_epoch(-1))?;
    beat(it, "the second member once it has left", &second.heartbeat_request())?;
    member.heartbeat()?;
    member.heartbeat()?;
    beat(it, "an epoch before the previous", &steady)?;
    beat(it, "unsubscribing", &subscribing(&[]).with_member_epoch(member.member_epoch))?;
    beat(it, "joining again", &subscribing(&["beating"]).with_member_epoch(0))?;

    let fresh = it.queue("fresh", 2, "earliest")?;
    beat(it, "the first of a new group", &fresh.stranger()?.heartbeat_request())
}

/// Notes the error, how the epoch moved and what is assigned. Brokers count epochs in their own ways.
fn beat(it: &mut Interview, what: &str, request: &ShareGroupHeartbeatRequest) -> Result<()> {
    it.ask(&format!("heartbeat: {what}"), 1, request, |response| {
        let epoch = (response.error_code == 0).then(|| response.member_epoch.cmp(&request.member_epoch));
        let topics = response.assignment.map(|assignment| assignment.topic_partitions);
        (
            response.error_code,
            epoch,
            topics.map(|topics| topics.iter().map(|it| it.partitions.len()).sum::<usize>()),
        )
    })
}
