//! A share group member with its share session.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Result, ensure};
use kafka_protocol::messages::{
    ShareAcknowledgeRequest, ShareFetchRequest, ShareFetchResponse, ShareGroupHeartbeatRequest,
    ShareGroupHeartbeatResponse,
};
use uuid::Uuid;

use super::{Ack, AcquireMode, Connection, Topic, check, check_explained, share, text};
use crate::record::Delivery;
use crate::wait::until;

/// Long enough for an available record to arrive, short enough to wait out often.
const SHORT_POLL: Duration = Duration::from_millis(300);

/// A member that heartbeats only when told to. Tests may set its public fields to anything.
#[derive(Debug)]
pub struct Member {
    pub id: String,
    pub member_epoch: i32,
    /// The epoch of the next ShareFetch or ShareAcknowledge.
    pub session_epoch: i32,
    /// The version of both.
    pub version: i16,
    pub mode: AcquireMode,
    pub max_records: i32,
    pub connection: Connection,
    pub topic: Topic,
    group: String,
}

impl Member {
    /// Connects, and sends nothing yet.
    pub fn new(node: SocketAddr, group: &str, topic: &Topic) -> Result<Self> {
        Ok(Self {
            id: Uuid::new_v4().simple().to_string(),
            member_epoch: 0,
            session_epoch: 0,
            version: 2,
            mode: AcquireMode::BatchOptimized,
            max_records: 500,
            connection: Connection::open(node)?,
            group: group.to_owned(),
            topic: topic.clone(),
        })
    }

    pub fn heartbeat_request(&self) -> ShareGroupHeartbeatRequest {
        let subscription = (self.member_epoch == 0).then(|| vec![text(&self.topic.name)]);
        ShareGroupHeartbeatRequest::default()
            .with_group_id(text(&self.group))
            .with_member_id(text(&self.id))
            .with_member_epoch(self.member_epoch)
            .with_subscribed_topic_names(subscription)
    }

    pub fn heartbeat(&mut self) -> Result<ShareGroupHeartbeatResponse> {
        let response = self.connection.call(1, &self.heartbeat_request())?;
        check(response.error_code)?;
        self.member_epoch = response.member_epoch;
        Ok(response)
    }

    /// Joins, or joins again, and heartbeats until it has partitions.
    pub fn join(&mut self) -> Result<()> {
        self.member_epoch = 0;
        until("an assignment", || {
            let assignment = self.heartbeat()?.assignment;
            Ok(assignment.filter(|assignment| !assignment.topic_partitions.is_empty()).map(drop))
        })
    }

    pub fn leave(&mut self) -> Result<()> {
        self.member_epoch = -1;
        self.heartbeat().map(drop)
    }

    /// A ShareFetch that carries `ack` for `deliveries`.
    pub fn fetch_request(&self, deliveries: &[Delivery], ack: Ack, wait: Duration) -> ShareFetchRequest {
        ShareFetchRequest::default()
            .with_group_id(Some(text(&self.group)))
            .with_member_id(Some(text(&self.id)))
            .with_share_session_epoch(self.session_epoch)
            .with_max_wait_ms(wait.as_millis() as i32)
            .with_min_bytes(1)
            .with_max_bytes(50 << 20)
            .with_max_records(self.max_records)
            .with_batch_size(self.max_records)
            .with_share_acquire_mode(self.mode as i8)
            .with_topics(share::fetch_topics(&self.topic, self.session_epoch == 0, deliveries, ack))
    }

    pub fn send_fetch(&mut self, request: &ShareFetchRequest) -> Result<ShareFetchResponse> {
        let response = self.connection.call(self.version, request)?;
        check(response.error_code)?;
        self.session_epoch += 1;
        Ok(response)
    }

    /// One fetch, exactly as given.
    pub fn fetch_with(&mut self, request: &ShareFetchRequest) -> Result<Vec<Delivery>> {
        share::deliveries(self.send_fetch(request)?)
    }

    /// One fetch that also acknowledges.
    pub fn fetch_acking(
        &mut self,
        deliveries: &[Delivery],
        ack: Ack,
        wait: Duration,
    ) -> Result<Vec<Delivery>> {
        self.fetch_with(&self.fetch_request(deliveries, ack, wait))
    }

    /// One fetch that waits up to `wait`.
    pub fn fetch(&mut self, wait: Duration) -> Result<Vec<Delivery>> {
        self.fetch_acking(&[], Ack::Accept, wait)
    }

    /// One fetch with a short wait.
    pub fn poll(&mut self) -> Result<Vec<Delivery>> {
        self.fetch(SHORT_POLL)
    }

    /// The first fetch that is not empty.
    pub fn take(&mut self) -> Result<Vec<Delivery>> {
        until("a delivery", || Ok(Some(self.poll()?).filter(|batch| !batch.is_empty())))
    }

    /// Fetches until at least `count` records have come, and acknowledges none.
    pub fn hold(&mut self, count: usize) -> Result<Vec<Delivery>> {
        let mut held = Vec::new();
        while held.len() < count {
            held.extend(self.take()?);
        }
        held.sort();
        Ok(held)
    }

    /// Fetches and accepts until `done` is content with all that came.
    pub fn accept_until(&mut self, done: impl Fn(&[Delivery]) -> bool) -> Result<Vec<Delivery>> {
        let mut accepted = Vec::new();
        until("the expected deliveries", || {
            let batch = self.poll()?;
            self.acknowledge(&batch, Ack::Accept)?;
            accepted.extend(batch);
            Ok(done(&accepted).then_some(()))
        })?;
        accepted.sort();
        Ok(accepted)
    }

    /// Fetches and accepts at least `count` records.
    pub fn accept(&mut self, count: usize) -> Result<Vec<Delivery>> {
        self.accept_until(|accepted| accepted.len() >= count)
    }

    /// One ShareAcknowledge.
    pub fn acknowledge(&mut self, deliveries: &[Delivery], ack: Ack) -> Result<()> {
        self.acknowledge_with(&self.acknowledge_request(deliveries, ack))
    }

    pub fn acknowledge_request(&self, deliveries: &[Delivery], ack: Ack) -> ShareAcknowledgeRequest {
        ShareAcknowledgeRequest::default()
            .with_group_id(Some(text(&self.group)))
            .with_member_id(Some(text(&self.id)))
            .with_share_session_epoch(self.session_epoch)
            .with_is_renew_ack(ack == Ack::Renew)
            .with_topics(share::acknowledge_topics(&self.topic, deliveries, ack))
    }

    /// One ShareAcknowledge, exactly as given.
    pub fn acknowledge_with(&mut self, request: &ShareAcknowledgeRequest) -> Result<()> {
        let asked: usize = request.topics.iter().map(|topic| topic.partitions.len()).sum();
        let response = self.connection.call(self.version, request)?;
        check_explained(response.error_code, &response.error_message)?;
        self.session_epoch += 1;
        let answers: Vec<_> = response.responses.iter().flat_map(|topic| &topic.partitions).collect();
        ensure!(answers.len() == asked, "{} of {asked} partitions were answered", answers.len());
        answers.iter().try_for_each(|answer| check_explained(answer.error_code, &answer.error_message))
    }

    /// Closes the session, accepting `deliveries` as it does.
    pub fn close(&mut self, deliveries: &[Delivery]) -> Result<()> {
        self.session_epoch = -1;
        self.acknowledge(deliveries, Ack::Accept)
    }
}
