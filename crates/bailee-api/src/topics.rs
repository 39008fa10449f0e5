//! `bailee.v1.TopicService`.

use bailee_broker::{Cursor, Landmark, NewTopic, PartitionRef, TopicDescription, TopicRef};
use bailee_proto::v1::topic_service_server::TopicService;
use bailee_proto::v1::{
    AddPartitionsRequest, CreateTopicRequest, DeleteTopicRequest, ListPartitionsRequest,
    ListPartitionsResponse, ListTopicsRequest, ListTopicsResponse, Partition, PeekRequest, PeekResponse,
    Topic,
};
use tonic::{Request, Response};

use crate::grpc::{Answer, Api, status};
use crate::pages;
use crate::records::write_record;

#[tonic::async_trait]
impl TopicService for Api {
    async fn create_topic(&self, request: Request<CreateTopicRequest>) -> Answer<Topic> {
        let CreateTopicRequest { name, partition_count, settings } = request.into_inner();
        let new = NewTopic { name, partitions: partition_count, replication: None, settings };
        let (topic, _) = self.broker()?.create_topic(new, false).await.map_err(status)?;
        Ok(Response::new(write_topic(topic)))
    }

    async fn list_topics(&self, request: Request<ListTopicsRequest>) -> Answer<ListTopicsResponse> {
        let ListTopicsRequest { page_size, page_token } = request.into_inner();
        let all = self.caught_up().await?.describe_all_topics();
        let (topics, next_page_token) = pages::by_name(all, |topic| &topic.name, page_size, &page_token);
        Ok(Response::new(ListTopicsResponse {
            topics: topics.into_iter().map(write_topic).collect(),
            next_page_token,
        }))
    }

    async fn list_partitions(
        &self,
        request: Request<ListPartitionsRequest>,
    ) -> Answer<ListPartitionsResponse> {
        let ListPartitionsRequest { topic, page_size, page_token } = request.into_inner();
        let (first, broker) = (pages::read_cursor(&page_token)?.partition, self.caught_up().await?);
        let found = broker.describe_topic(TopicRef::Name(&topic), false).await.map_err(status)?;
        let end = first.saturating_add(pages::limit(page_size) as u32).min(found.partitions);
        let bounds =
            |index| [Landmark::Start, Landmark::End].map(|it| (found.id.partition(index).into(), it));
        let offsets = broker.find_offsets(&(first..end).flat_map(bounds).collect::<Vec<_>>()).await;
        let offsets = offsets.into_iter().map(|found| Ok(found?.map_or(0, |found| found.offset)));
        let offsets = offsets.collect::<Result<Vec<_>, _>>().map_err(status)?;
        let partitions = (first..end).zip(offsets.chunks_exact(2)).map(|(index, bounds)| {
            let placement = broker.placement(found.id.partition(index));
            Partition {
                index,
                start_offset: bounds[0],
                end_offset: bounds[1],
                leader: placement.as_ref().and_then(|it| Some(it.leader?.id)),
                replicas: placement.into_iter().flat_map(|it| it.replicas).map(|node| node.id).collect(),
            }
        });
        let next = (end < found.partitions).then_some(Cursor { topic, partition: end, offset: 0 });
        let next_page_token = pages::write_cursor(next);
        Ok(Response::new(ListPartitionsResponse { partitions: partitions.collect(), next_page_token }))
    }

    async fn add_partitions(&self, request: Request<AddPartitionsRequest>) -> Answer<Topic> {
        let AddPartitionsRequest { topic, partition_count } = request.into_inner();
        self.broker()?.add_partitions(&topic, partition_count, false).await.map_err(status)?;
        Ok(Response::new(Topic { name: topic, partition_count }))
    }

    async fn delete_topic(&self, request: Request<DeleteTopicRequest>) -> Answer<Topic> {
        let deleted =
            self.broker()?.delete_topic(TopicRef::Name(&request.get_ref().name)).await.map_err(status)?;
        Ok(Response::new(write_topic(deleted)))
    }

    async fn peek(&self, request: Request<PeekRequest>) -> Answer<PeekResponse> {
        let PeekRequest { topic, partition, offset, max_records } = request.into_inner();
        let partition = PartitionRef { topic: TopicRef::Name(&topic), index: partition };
        let records =
            self.broker()?.peek(partition, offset, pages::limit(max_records)).await.map_err(status)?;
        Ok(Response::new(PeekResponse { records: records.into_iter().map(write_record).collect() }))
    }
}

fn write_topic(topic: TopicDescription) -> Topic {
    Topic { name: topic.name, partition_count: topic.partitions }
}
