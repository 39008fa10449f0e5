//! Listing, redriving and discarding dead letters over gRPC.

use std::fmt::Debug;
use std::ops::Range;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use bailee_chaos::dead_letters::{Cause, Dead, DeadLetters};
use bailee_chaos::queue::{DELIVERY_LIMIT, Queue};
use bailee_chaos::record::{Delivery, Stored, delivered, records};
use bailee_chaos::scenario::{next_node, on_cluster, on_stopped, start_all};
use bailee_chaos::wait::eventually;
use bailee_chaos::wire::{Ack, Topic};
use bailee_proto::v1::selection::{Partitions, Ranges, Scope};
use bailee_proto::v1::{ListDeadLettersRequest, RecordRange, Selection};
use bailee_rig::{Cluster, NodeId};
use tonic::{Code, Status};

use crate::retention::{await_start, vigilant};

fn select(scope: Scope) -> Option<Selection> {
    Some(Selection { scope: Some(scope) })
}

fn partitions(topic: &Topic, indexes: &[u32]) -> Option<Selection> {
    select(Scope::Partitions(Partitions { topic: topic.name.clone(), indexes: indexes.to_vec() }))
}

fn range(topic: &Topic, partition: u32, offsets: Range<u64>) -> RecordRange {
    RecordRange {
        topic: topic.name.clone(),
        partition: Some(partition),
        first_offset: Some(offsets.start),
        end_offset: Some(offsets.end),
    }
}

fn ranges(ranges: impl IntoIterator<Item = RecordRange>) -> Option<Selection> {
    select(Scope::Ranges(Ranges { ranges: ranges.into_iter().collect() }))
}

fn places(dead: &[Dead]) -> Vec<(i32, Range<i64>)> {
    dead.iter().map(|dead| (dead.partition, dead.offsets.clone())).collect()
}

fn api_of(cluster: &Cluster, node: NodeId) -> Result<DeadLetters> {
    DeadLetters::connect(cluster.node(node).api_address())
}

#[track_caller]
fn on_api(partitions: i32, scenario: impl FnOnce(Queue, DeadLetters) -> Result<()>) {
    on_cluster(Cluster::bailee(1), |cluster| {
        scenario(Queue::create(cluster.node(1).address(), partitions)?, api_of(cluster, 1)?)
    });
}

/// Finishes the next `count` records. Returns those that it rejected.
fn work(queue: &Queue, count: usize, is_poison: impl Fn(&Stored) -> bool) -> Result<Vec<Stored>> {
    let (mut member, mut rejected, mut seen) = (queue.join()?, Vec::new(), 0);
    while seen < count {
        let held = member.take()?;
        seen += held.len();
        let (bad, good): (Vec<Delivery>, _) = held.into_iter().partition(|held| is_poison(&held.record));
        member.acknowledge(&bad, Ack::Reject)?;
        member.acknowledge(&good, Ack::Accept)?;
        rejected.extend(records(&bad));
    }
    member.close(&[])?;
    member.leave()?;
    rejected.sort();
    Ok(rejected)
}

/// Produces `count` records to each partition, and rejects them all.
fn poison(queue: &Queue, count: usize) -> Result<Vec<Stored>> {
    work(queue, queue.fill(count)?.len(), |_| true)
}

/// Another topic of the same group.
fn second_topic(queue: &Queue, partitions: i32) -> Result<Queue> {
    Ok(Queue { group: queue.group.clone(), ..Queue::create(queue.node, partitions)? })
}

#[track_caller]
fn assert_status<T: Debug>(outcome: Result<T>, code: Code, cause: &str) {
    let status = outcome.as_ref().err().and_then(|error| error.downcast_ref::<Status>());
    assert!(
        status.is_some_and(|status| status.code() == code && status.message().contains(cause)),
        "expected {code:?} naming {cause:?}, and got {outcome:?}"
    );
}

#[test]
fn dead_letters_are_listed_with_cause_count_and_time() {
    on_api(1, |queue, api| {
        queue.set(DELIVERY_LIMIT, "2")?;
        let mut member = queue.join()?;
        assert_eq!(api.list(&queue.group)?, []);
        // Times are in whole milliseconds.
        let began = SystemTime::now() - Duration::from_millis(1);
        queue.produce(0, &["rejected", "rejected", "accepted", "exhausted"])?;
        let held = member.hold(4)?;
        member.acknowledge(&held[..2], Ack::Reject)?;
        member.acknowledge(&held[2..3], Ack::Accept)?;
        member.acknowledge(&held[3..], Ack::Release)?;
        let again = member.take()?;
        member.acknowledge(&again, Ack::Release)?;

        let dead = api.list(&queue.group)?;
        let fates: Vec<_> = dead.iter().map(|dead| (dead.offsets.clone(), dead.cause, dead.count)).collect();
        assert_eq!(fates, [(0..2, Cause::Rejected, 1), (3..4, Cause::Exhausted, 2)]);
        for dead in dead {
            assert_eq!(dead.topic, queue.topic.name);
            assert!((began..=SystemTime::now()).contains(&dead.died), "{dead:?}");
        }
        Ok(())
    });
}

#[test]
fn pages_run_through_topics_and_partitions_with_no_gap_or_repeat() {
    on_api(20, |queue, api| {
        let mut expected = Vec::new();
        for queue in [&queue, &second_topic(&queue, 2)?] {
            let is_poison = |record: &Stored| record.partition % 3 != 2 && record.offset % 2 == 0;
            let rejected = work(queue, queue.fill(5)?.len(), is_poison)?;
            expected.extend(rejected.iter().map(|it| (queue.topic.name.clone(), it.partition, it.offset)));
        }
        expected.sort();
        for size in [1, 2, 3, 7, expected.len(), expected.len() + 1] {
            let pages = api.pages(&queue.group, None, size as u32)?;
            let place = |dead: &Dead| (dead.topic.clone(), dead.partition, dead.offsets.start);
            let pages: Vec<Vec<_>> = pages.iter().map(|page| page.iter().map(place).collect()).collect();
            assert_eq!(pages, expected.chunks(size).collect::<Vec<_>>());
        }
        Ok(())
    });
}

#[test]
fn a_listing_is_cut_to_its_selection() {
    on_api(3, |queue, api| {
        let (topic, other) = (&queue.topic, second_topic(&queue, 1)?);
        poison(&queue, 10)?;
        poison(&other, 4)?;
        let list = |selection| anyhow::Ok(places(&api.pages(&queue.group, selection, 1)?.concat()));
        assert_eq!(list(select(Scope::Topic(other.topic.name)))?, [(0, 0..4)]);
        assert_eq!(list(partitions(topic, &[2, 0, 2]))?, [(0, 0..10), (2, 0..10)]);
        let untidy = [(1, 8..u64::MAX), (1, 2..5), (0, 10..20), (1, 1..3), (1, 3..4)];
        let untidy = untidy.map(|(partition, offsets)| range(topic, partition, offsets));
        assert_eq!(list(ranges(untidy))?, [(1, 1..5), (1, 8..10)]);
        Ok(())
    });
}

#[test]
fn a_redrive_reaches_its_group_alone_with_a_fresh_count() {
    on_api(2, |queue, api| {
        let (content, troubled) =
            (Queue::open(queue.node, &queue.topic.name)?, Queue::open(queue.node, &queue.topic.name)?);
        queue.set(DELIVERY_LIMIT, "2")?;
        let stored = queue.fill(3)?;
        work(&content, stored.len(), |_| false)?;
        work(&troubled, stored.len(), |_| true)?;
        let mut member = queue.join()?;
        for count in [1, 2, 1, 2] {
            let held = member.hold(stored.len())?;
            assert_eq!(held, delivered(&stored, count));
            member.acknowledge(&held, Ack::Release)?;
            assert_eq!(api.redrive_all(&queue.group)?, if count == 2 { 6 } else { 0 });
        }
        assert_eq!(queue.drain(&mut member)?, delivered(&stored, 1));
        assert_eq!(api.list(&queue.group)?, []);
        assert_eq!(content.remaining()?, []);
        assert_eq!(troubled.remaining()?, []);
        assert_eq!(places(&api.list(&troubled.group)?), [(0, 0..3), (1, 0..3)]);
        Ok(())
    });
}

#[test]
fn a_redrive_wakes_a_waiting_fetch() {
    on_api(1, |queue, api| {
        let stored = poison(&queue, 2)?;
        let mut member = queue.join()?;
        let fetch = std::thread::spawn(move || member.fetch(Duration::from_secs(20)));
        // Time for the fetch to reach its leader.
        assert_eq!(Queue::create(queue.node, 1)?.join()?.poll()?, []);
        api.redrive_all(&queue.group)?;
        assert_eq!(fetch.join().unwrap()?, delivered(&stored, 1));
        Ok(())
    });
}

#[test]
fn a_selection_redrives_or_discards_just_its_records() {
    on_api(3, |queue, api| {
        let (group, topic, other) = (&queue.group, &queue.topic, second_topic(&queue, 1)?);
        let (stored, others) = (poison(&queue, 10)?, poison(&other, 4)?);

        assert_eq!(api.redrive(group, ranges([range(topic, 0, 3..5), range(topic, 0, 4..6)]))?, 3);
        assert_eq!(api.discard(group, ranges([range(topic, 0, 5..8)]))?, 2);
        assert_eq!(api.discard(group, partitions(topic, &[1]))?, 10);
        assert_eq!(api.redrive(group, select(Scope::Topic(other.topic.name.clone())))?, 4);
        assert_eq!(places(&api.list(group)?), [(0, 0..3), (0, 8..10), (2, 0..10)]);

        assert_eq!(api.discard(group, select(Scope::All(true)))?, 15);
        assert_eq!(api.redrive_all(group)?, 0);
        assert_eq!(api.list(group)?, []);
        assert_eq!(queue.remaining()?, delivered(&stored[3..6], 1));
        assert_eq!(other.remaining()?, delivered(&others, 1));
        Ok(())
    });
}

#[test]
fn thousands_of_scattered_dead_letters_take_one_call() {
    on_api(1, |queue, api| {
        let produced = (0..10).map(|_| Ok(queue.fill(1000)?.len())).sum::<Result<_>>()?;
        let rejected = work(&queue, produced, |record| record.offset % 2 == 1)?;
        for size in [0, u32::MAX] {
            assert_eq!(Vec::from_iter(api.pages(&queue.group, None, size)?.iter().map(Vec::len)), [1000; 5]);
        }
        assert_eq!(api.redrive_all(&queue.group)?, 5000);
        assert_eq!(queue.join()?.accept(5000)?, delivered(&rejected, 1));
        Ok(())
    });
}

#[test]
fn a_group_of_ten_thousand_partitions_is_listed_and_redriven() {
    on_cluster(Cluster::bailee(3), |cluster| {
        let (queue, api) = (Queue::create(cluster.node(1).address(), 10_000)?, api_of(cluster, 2)?);
        let stored = [0, 4321, 9999].map(|partition| queue.produce(partition, &["poison"]));
        let stored = stored.into_iter().collect::<Result<Vec<_>>>()?.concat();
        work(&queue, stored.len(), |_| true)?;

        let began = Instant::now();
        assert_eq!(places(&api.list(&queue.group)?), [(0, 0..1), (4321, 0..1), (9999, 0..1)]);
        let listing = began.elapsed();
        assert_eq!(api.redrive_all(&queue.group)?, 3);
        println!("listed in {listing:?}, redriven in {:?}", began.elapsed() - listing);
        assert_eq!(queue.join()?.accept(3)?, delivered(&stored, 1));
        Ok(())
    });
}

#[test]
fn a_group_that_was_only_reset_has_no_dead_letters() {
    on_api(20, |queue, api| {
        queue.connect()?.reset(&queue.group, &queue.topic.name, 1, 0)?;
        assert_eq!(api.list(&queue.group)?, []);
        assert_eq!(api.redrive_all(&queue.group)?, 0);
        Ok(())
    });
}

#[test]
fn records_that_retention_has_passed_are_redriven_whole() {
    on_cluster(vigilant(1).set("bailee.log.keep.bytes", 0), |cluster| {
        let queue = Queue::create(cluster.node(1).address(), 1)?;
        (0..4).try_for_each(|_| queue.fill(3).map(drop))?;
        let rejected = work(&queue, 12, |record| [1, 2, 3, 10].contains(&record.offset))?;
        queue.set_topic("retention.ms", "0")?;
        await_start(&queue, 0, 12)?;
        assert_eq!(api_of(cluster, 1)?.redrive_all(&queue.group)?, 4);

        // Retention goes on while they wait, and a restart leaves nothing in memory.
        queue.fill(1)?;
        await_start(&queue, 0, 13)?;
        cluster.terminate(1)?;
        start_all(cluster)?;
        queue.set_topic("retention.ms", "-1")?;
        assert_eq!(queue.remaining()?, delivered(&rejected, 1));
        assert_eq!(queue.progress(0)?.lag, 0);
        Ok(())
    });
}

#[test]
fn dead_letters_redrives_and_discards_outlive_any_node() {
    on_cluster(Cluster::bailee(3), |cluster| {
        for victim in cluster.ids() {
            let survivor = next_node(cluster, victim);
            let queue = Queue::create(cluster.node(survivor).address(), 24)?;
            let (group, mut stored) = (&queue.group, poison(&queue, 3)?);
            let offset = |offset| ranges((0..24).map(|index| range(&queue.topic, index, offset..offset + 1)));
            let doomed = api_of(cluster, victim)?;
            assert_eq!(doomed.redrive(group, offset(0))?, 24);
            assert_eq!(doomed.discard(group, offset(1))?, 24);
            let left = doomed.list(group)?;

            cluster.kill(victim)?;
            queue.await_leaders()?;
            let api = api_of(cluster, survivor)?;
            assert_eq!(api.list(group)?, left);
            assert_eq!(api.redrive_all(group)?, 24);
            stored.retain(|record| record.offset != 1);
            assert_eq!(queue.remaining()?, delivered(&stored, 1));
            start_all(cluster)?;
        }
        Ok(())
    });
}

#[test]
fn a_bad_request_is_refused_and_changes_nothing() {
    use Code::{InvalidArgument, NotFound};
    on_api(2, |queue, api| {
        poison(&queue, 2)?;
        let (group, topic, unread) = (&*queue.group, &queue.topic, Queue::create(queue.node, 1)?.topic);
        let sound = || range(topic, 0, 0..2);
        let after_a_sound_one = |bad| ranges([sound(), bad]);
        let cases = [
            ("", select(Scope::All(true)), InvalidArgument, "group id"),
            ("nobody", select(Scope::All(true)), NotFound, "\"nobody\" does not exist"),
            (group, Some(Selection::default()), InvalidArgument, "all: true"),
            (group, select(Scope::All(false)), InvalidArgument, "all: true"),
            (group, select(Scope::Topic(String::new())), InvalidArgument, "topic name"),
            (group, select(Scope::Topic("nothing".into())), NotFound, "nothing does not exist"),
            (group, select(Scope::Topic(unread.name)), NotFound, "does not read"),
            (group, partitions(topic, &[]), InvalidArgument, "1 to 10000"),
            (group, partitions(topic, &[0, 2]), NotFound, "no partition 2"),
            (group, ranges([]), InvalidArgument, "1 to 10000"),
            (group, ranges(vec![sound(); 10_001]), InvalidArgument, "1 to 10000"),
            (group, ranges(vec![sound(); 100_000]), Code::OutOfRange, "too large"),
            (group, after_a_sound_one(range(topic, 1, 1..1)), InvalidArgument, "empty"),
            (
                group,
                after_a_sound_one(RecordRange { first_offset: Some(3), ..sound() }),
                InvalidArgument,
                "empty",
            ),
            (group, after_a_sound_one(RecordRange { partition: None, ..sound() }), InvalidArgument, "needs"),
            (
                group,
                after_a_sound_one(RecordRange { first_offset: None, ..sound() }),
                InvalidArgument,
                "needs",
            ),
            (group, after_a_sound_one(RecordRange { end_offset: None, ..sound() }), InvalidArgument, "needs"),
        ];
        for (group, selection, code, cause) in cases {
            assert_status(api.pages(group, selection.clone(), 0), code, cause);
            assert_status(api.redrive(group, selection.clone()), code, cause);
            assert_status(api.discard(group, selection), code, cause);
        }
        assert_status(api.redrive(group, None), InvalidArgument, "all: true");
        assert_status(api.discard(group, None), InvalidArgument, "all: true");
        for token in ["2", "a/b/c", "a/0/-1", "a/0/0/0"] {
            let request = ListDeadLettersRequest {
                group: group.into(),
                page_token: token.into(),
                ..Default::default()
            };
            assert_status(api.page(request), InvalidArgument, "page_token");
        }
        assert_eq!(places(&api.list(group)?), [(0, 0..2), (1, 0..2)]);
        Ok(())
    });
}

#[test]
fn a_node_that_is_starting_or_alone_is_unavailable() {
    on_stopped(Cluster::bailee(3), |cluster| {
        cluster.start(1)?;
        let api = eventually(|| api_of(cluster, 1))?;
        assert_status(api.list("any"), Code::Unavailable, "starting");
        start_all(cluster)?;
        cluster.kill(2)?;
        cluster.kill(3)?;
        assert_status(api.redrive_all("any"), Code::Unavailable, "quorum");
        Ok(())
    });
}

#[test]
fn the_service_is_found_by_reflection_and_hidden_from_plain_http() {
    use tonic_reflection::pb::v1::ServerReflectionRequest;
    use tonic_reflection::pb::v1::server_reflection_client::ServerReflectionClient;
    use tonic_reflection::pb::v1::server_reflection_request::MessageRequest::FileContainingSymbol;
    use tonic_reflection::pb::v1::server_reflection_response::MessageResponse::FileDescriptorResponse;
    on_cluster(Cluster::bailee(1), |cluster| {
        let node = cluster.node(1);
        assert_eq!(node.http_status("/bailee.v1.DeadLetterService/DiscardDeadLetters")?, 404);
        assert_eq!(node.http_status("/health")?, 404);
        tokio::runtime::Runtime::new()?.block_on(async {
            let endpoint = tonic::transport::Endpoint::from_shared(format!("http://{}", node.api_address()))?;
            let mut client = ServerReflectionClient::new(endpoint.connect().await?);
            for symbol in [
                "bailee.v1.DeadLetterService",
                "bailee.v1.QueueService",
                "grpc.health.v1.Health",
                "bailee.v1.Selection",
                "google.protobuf.Timestamp",
            ] {
                let message_request = Some(FileContainingSymbol(symbol.to_owned()));
                let request =
                    tokio_stream::once(ServerReflectionRequest { host: String::new(), message_request });
                let answer = client.server_reflection_info(request).await?.into_inner().message().await?;
                let answer = answer.and_then(|answer| answer.message_response);
                assert!(matches!(answer, Some(FileDescriptorResponse(_))), "{symbol}: {answer:?}");
            }
            Ok(())
        })
    });
}
