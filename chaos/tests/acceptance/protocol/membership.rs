use bailee_chaos::record::delivered;
use bailee_chaos::scenario::on_queue;
use bailee_chaos::wire::{AcquireMode, assert_refused, check, text};
use kafka_protocol::ResponseError::{FencedMemberEpoch, GroupIdNotFound, InvalidRequest, UnknownMemberId};

#[test]
fn every_new_member_is_assigned_every_partition_by_its_first_heartbeat() {
    on_queue(3, |queue| {
        for _ in 0..2 {
            let mut member = queue.stranger()?;
            let response = member.heartbeat()?;
            assert!(response.member_epoch > 0 && response.heartbeat_interval_ms > 0, "{response:?}");
            let topics = response.assignment.unwrap_or_default().topic_partitions;
            let assigned: Vec<_> =
                topics.into_iter().map(|topic| (topic.topic_id, topic.partitions)).collect();
            assert_eq!(assigned, [(queue.topic.id, vec![0, 1, 2])]);
            assert_eq!(member.heartbeat()?.assignment, None, "an unchanged assignment is not repeated");
        }
        Ok(())
    });
}

#[test]
fn the_group_epoch_rises_with_membership_and_the_other_two_follow() {
    on_queue(1, |queue| {
        let describe = || queue.connect()?.describe_group(&queue.group);
        let mut first = queue.join()?;
        let alone = describe()?;
        assert_eq!(&*alone.group_state, "Stable");
        assert_eq!(
            [alone.assignment_epoch, alone.members[0].member_epoch, first.member_epoch],
            [alone.group_epoch; 3]
        );
        assert_eq!(&*alone.members[0].member_id, first.id);
        assert_eq!(alone.members[0].assignment.topic_partitions[0].topic_id, queue.topic.id);

        let mut second = queue.join()?;
        first.heartbeat()?;
        let pair = describe()?;
        assert!(pair.group_epoch > alone.group_epoch);
        assert_eq!([pair.assignment_epoch, first.member_epoch, second.member_epoch], [pair.group_epoch; 3]);
        assert_eq!(
            pair.members.iter().map(|member| member.member_epoch).collect::<Vec<_>>(),
            [pair.group_epoch; 2]
        );

        first.leave()?;
        second.leave()?;
        let empty = describe()?;
        assert!(empty.group_epoch > pair.group_epoch);
        assert_eq!((&*empty.group_state, empty.members.len()), ("Empty", 0));
        Ok(())
    });
}

#[test]
fn a_heartbeat_with_an_epoch_needs_its_group_its_member_and_the_right_epoch() {
    on_queue(1, |queue| {
        let mut stranger = queue.stranger()?;
        stranger.member_epoch = 1;
        assert_refused(stranger.heartbeat(), GroupIdNotFound);
        assert_refused(queue.connect()?.describe_group(&queue.group), GroupIdNotFound);

        let mut member = queue.join()?;
        assert_refused(stranger.heartbeat(), UnknownMemberId);
        member.member_epoch += 10;
        assert_refused(member.heartbeat(), FencedMemberEpoch);
        member.join()
    });
}

#[test]
fn a_malformed_heartbeat_is_an_invalid_request() {
    on_queue(1, |queue| {
        let mut member = queue.stranger()?;
        let sound = || member.heartbeat_request();
        for request in [
            sound().with_group_id(text("")),
            sound().with_member_id(text("")),
            sound().with_member_id(text(&"m".repeat(37))),
            sound().with_rack_id(Some(text(""))),
            sound().with_member_epoch(-2),
            sound().with_subscribed_topic_names(None),
            sound().with_subscribed_topic_names(Some(Vec::new())),
        ] {
            println!("{request:?}");
            assert_refused(check(member.connection.call(1, &request)?.error_code), InvalidRequest);
        }
        Ok(())
    });
}

#[test]
fn more_members_than_partitions_all_get_work() {
    on_queue(1, |queue| {
        let stored = queue.fill(5)?;
        let mut members = (0..5).map(|_| queue.join()).collect::<Result<Vec<_>, _>>()?;
        for (member, record) in members.iter_mut().zip(stored) {
            (member.mode, member.max_records) = (AcquireMode::RecordLimit, 1);
            assert_eq!(member.take()?, delivered(&[record], 1));
        }
        Ok(())
    });
}
