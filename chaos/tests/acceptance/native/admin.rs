use bailee_client::Error;
use bailee_client::proto::group_service_client::GroupServiceClient;
use bailee_client::proto::reset_group_request::To;
use bailee_client::proto::topic_service_client::TopicServiceClient;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;

use super::*;

#[test]
fn a_purge_drops_what_waits_and_spares_locks_dead_letters_and_other_groups() {
    on_nodes(1, async |_, client| {
        set(&client, "bailee.ordering", "key").await?;
        fill(&client, ["dead", "retry", "held"].map(|value| Record::new(value).key(value))).await?;
        let mut consumer = client.consumer(GROUP, [TOPIC]).join().await?;
        consumer.recv().await?.reject("").await?;
        consumer.recv().await?.release(PATIENCE, "").await?;
        let held = consumer.recv().await?;
        fill(&client, (0..20_000).map(|_| Record::new("behind").key("held"))).await?;
        fill(&client, [Record::new("later").delay(PATIENCE)]).await?;

        let admin = client.admin();
        assert_eq!((admin.purge(GROUP, ALL).await?, lag(&client).await?), (20_002, (1, 1)));
        fill(&client, [Record::new("after").key("held")]).await?;
        held.accept().await?;
        assert_eq!(consumer.recv().await?.text()?, "after");
        assert_eq!(admin.dead_letter(GROUP, TOPIC, 0, 0).await?.record.unwrap().value, "dead");
        assert_eq!(client.consumer("other", [TOPIC]).join().await?.recv().await?.offset(), 0);
        Ok(())
    });
}

#[test]
fn progress_names_the_oldest_record_that_is_not_locked() {
    on_nodes(1, async |_, client| {
        fill(&client, ["held", "waiting"]).await?;
        let mut consumer = client.consumer(GROUP, [TOPIC]).max_held(1).join().await?;
        let _held = consumer.recv().await?;
        tokio::time::sleep(Duration::from_millis(1100)).await;
        let progress = client.admin().progress(GROUP).try_next().await?.unwrap();
        let oldest = progress.oldest_waiting.unwrap();
        assert_eq!((progress.start_offset, progress.lag, progress.in_flight, oldest.offset), (0, 2, 1, 1));
        let lock = client.admin().in_flight(GROUP, ALL).try_next().await?.unwrap();
        assert_eq!((&*lock.holder, lock.delivery_count), (consumer.id(), 1));
        assert!([oldest.age, lock.age].iter().all(|age| (1..60).contains(&age.unwrap().seconds)));
        assert_eq!((client.admin().peek(TOPIC, 0, 0, 0).await?.len(), lag(&client).await?), (2, (2, 1)));
        Ok(())
    });
}

#[test]
fn retention_hides_a_record_from_peek_but_not_as_a_dead_letter() {
    on_nodes(1, async |_, client| {
        fill(&client, ["dead"]).await?;
        client.consumer(GROUP, [TOPIC]).join().await?.recv().await?.reject("").await?;
        fill(&client, ["kept"]).await?;
        let admin = client.admin();
        admin
            .configure(Kind::Topic(TOPIC.into()), [("retention.bytes".into(), "1".into())].into(), Vec::new())
            .await?;
        until(async || Ok(admin.peek(TOPIC, 0, 0, 1).await?[0].value == "kept")).await?;
        assert_eq!(admin.dead_letter(GROUP, TOPIC, 0, 0).await?.record.unwrap().value, "dead");
        assert!(matches!(admin.dead_letter(GROUP, TOPIC, 0, 1).await, Err(Error::NotFound(_))));
        Ok(())
    });
}

#[test]
fn only_a_group_without_members_is_reset_or_deleted() {
    on_nodes(1, async |_, client| {
        fill(&client, ["a", "b", "c"]).await?;
        let (admin, consumer) = (client.admin(), client.consumer(GROUP, [TOPIC]).join().await?);
        assert!(matches!(admin.reset(GROUP, ALL, To::Latest(())).await, Err(Error::Conflict(_))));
        assert!(matches!(admin.delete_group(GROUP).await, Err(Error::Conflict(_))));
        consumer.close().await?;
        let time = |time: std::time::SystemTime| To::Time(time.into());
        let (past, future) = (time(std::time::UNIX_EPOCH), time(std::time::SystemTime::now() + PATIENCE));
        for (to, left) in
            [(To::Latest(()), 0), (To::Offset(2), 1), (To::Earliest(()), 3), (future, 0), (past, 3)]
        {
            assert_eq!((admin.reset(GROUP, ALL, to).await?, lag(&client).await?.0), (1, left), "{to:?}");
        }
        assert!(matches!(admin.reset(GROUP, ALL, To::Offset(4)).await, Err(Error::NotFound(_))));
        admin.delete_group(GROUP).await?;
        assert!(matches!(admin.group(GROUP).await, Err(Error::NotFound(_))));
        Ok(())
    });
}

#[test]
fn every_list_gives_in_pages_what_it_gives_whole() {
    /// Reads a listing two at a time, and returns how many items it has.
    macro_rules! paged {
        ($service:ident.$method:ident($request:ident { $($field:ident: $value:expr),* }).$items:ident) => {{
            let request = |page_size, page_token| proto::$request { $($field: $value,)* page_size, page_token };
            let whole = $service.$method(request(0, String::new())).await?.into_inner().$items;
            let (mut items, mut token) = (Vec::new(), Some(String::new()));
            while let Some(from) = token {
                let page = $service.$method(request(2, from)).await?.into_inner();
                assert!(page.$items.len() == 2 || page.next_page_token.is_empty());
                items.extend(page.$items);
                token = Some(page.next_page_token).filter(|token| !token.is_empty());
            }
            assert_eq!(items.len(), whole.len());
            (items, whole)
        }};
    }
    on_nodes(1, async |cluster, client| {
        let (names, mut consumers, mut leases) = (["a", "b", "c"], Vec::new(), Vec::new());
        for name in names {
            client.admin().create_topic(name, Some(3), Default::default()).await?;
            consumers.push(client.consumer(name, [name]).join().await?);
        }
        for name in names {
            let mut consumer = client.consumer(GROUP, names).max_held(1).join().await?;
            client.producer(name).await?.send("").await?;
            leases.push(consumer.recv().await?);
            consumers.push(consumer);
        }
        let channel = channel(cluster, 1).await?;
        let (mut topics, mut groups) =
            (TopicServiceClient::new(channel.clone()), GroupServiceClient::new(channel));
        let (items, whole) = paged!(topics.list_topics(ListTopicsRequest {}).topics);
        assert_eq!((items.len(), items), (3, whole));
        let (items, whole) =
            paged!(topics.list_partitions(ListPartitionsRequest { topic: "b".into() }).partitions);
        assert_eq!((items.len(), items), (3, whole));
        let (items, whole) = paged!(groups.list_groups(ListGroupsRequest {}).groups);
        assert_eq!((items.len(), items), (4, whole));
        let (items, whole) = paged!(groups.list_members(ListMembersRequest { group: GROUP.into() }).members);
        assert_eq!((items.len(), items), (3, whole));
        let (items, whole) =
            paged!(groups.list_progress(ListProgressRequest { group: GROUP.into() }).partitions);
        assert_eq!((items.len(), items), (9, whole));
        let (items, _) = paged!(
            groups.list_in_flight(ListInFlightRequest { group: GROUP.into(), selection: None }).in_flight
        );
        assert_eq!(items.into_iter().map(|it| it.records.unwrap().topic).collect::<Vec<_>>(), names);
        Ok(())
    });
}

#[test]
fn health_and_status_follow_the_quorum() {
    on_nodes(3, async |cluster, client| {
        let mut health = HealthClient::new(channel(cluster, 1).await?);
        let of = |service: &str| HealthCheckRequest { service: service.into() };
        assert_eq!(
            health.check(of("bailee.v1.QueueService")).await?.get_ref().status(),
            ServingStatus::Serving
        );
        assert_eq!(health.check(of("other")).await.unwrap_err().code(), tonic::Code::NotFound);
        let mut changes = health.watch(of("")).await?.into_inner();
        assert_eq!(changes.message().await?.unwrap().status(), ServingStatus::Serving);

        cluster.kill(3)?;
        fill(&client, ["a"]).await?;
        let lags_behind =
            |it: &proto::Coordinator| it.replicas.iter().any(|it| it.node_id == 3 && it.lag != Some(0));
        until(async || Ok(client.admin().coordinators().await?.iter().any(lags_behind))).await?;
        cluster.kill(2)?;
        assert_eq!(changes.message().await?.unwrap().status(), ServingStatus::NotServing);
        until(async || {
            Ok(client.admin().nodes().await?.nodes.iter().map(|it| it.up).eq([true, false, false]))
        })
        .await?;
        assert!(client.admin().coordinators().await?.iter().all(|it| it.leader.is_none()));
        Ok(())
    });
}

#[test]
fn a_node_is_listed_under_the_addresses_that_it_advertises() {
    let builder = Cluster::bailee(1).env("BAILEE_API_ADVERTISE", "localhost:1");
    on_cluster(builder.env("BAILEE_INTERNAL_API_ADVERTISE", "localhost:2"), |cluster| {
        tokio::runtime::Runtime::new()?.block_on(async {
            let node = Client::connect(cluster.api_addresses()).await?.admin().nodes().await?.nodes.remove(0);
            assert_eq!([node.api_address, node.internal_api_address], ["localhost:1", "localhost:2"]);
            Ok(())
        })
    });
}
