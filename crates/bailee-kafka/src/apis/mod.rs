//! A handler for each API. Each only translates, to the broker and back.

pub(crate) mod configs;
pub(crate) mod fetch;
pub(crate) mod group_offsets;
pub(crate) mod groups;
pub(crate) mod metadata;
pub(crate) mod offsets;
pub(crate) mod placement;
pub(crate) mod produce;
pub(crate) mod share;
pub(crate) mod topics;
pub(crate) mod versions;

use std::hash::Hash;
use std::time::Duration;

use bailee_broker::{PartitionRef, TopicRef};
use bailee_proto::{NodeId, TopicId};
use futures::StreamExt;
use itertools::Itertools;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{BrokerId, RequestHeader};
use kafka_protocol::protocol::StrBytes;
use uuid::Uuid;

use crate::errors::Status;

fn topic_id(id: Uuid) -> TopicId {
    id.as_u128().into()
}

fn uuid(id: TopicId) -> Uuid {
    Uuid::from_u128(id.into())
}

fn broker_id(node: NodeId) -> BrokerId {
    BrokerId(node.id as i32)
}

/// A negative index becomes one that no topic has.
fn named_partition(topic: &str, index: i32) -> PartitionRef<'_> {
    PartitionRef { topic: TopicRef::Name(topic), index: index as u32 }
}

/// A string, or one of Kafka's named kinds of string.
fn text<T: From<StrBytes>>(text: impl Into<String>) -> T {
    StrBytes::from_string(text.into()).into()
}

fn client_id(header: &RequestHeader) -> &str {
    header.client_id.as_deref().unwrap_or_default()
}

/// A negative size or count asks for nothing.
fn amount(number: i32) -> u32 {
    number.try_into().unwrap_or(0)
}

fn millis(ms: i32) -> Duration {
    Duration::from_millis(amount(ms).into())
}

/// The first item with each key, and whether another has that key too. Kafka refuses such an item,
/// since it cannot tell which was meant.
fn once_each<T, K: Eq + Hash>(items: Vec<T>, key: impl Fn(&T) -> K) -> Vec<(T, Result<(), Status>)> {
    let mut counts = items.iter().map(&key).counts();
    let first = |item| Some((counts.remove(&key(&item))?, item));
    items
        .into_iter()
        .filter_map(first)
        .map(|(count, item)| (item, if count > 1 { Err(named_twice()) } else { Ok(()) }))
        .collect()
}

fn named_twice() -> Status {
    Status::new(ResponseError::InvalidRequest, "the request names this twice")
}

/// Handles the items of an admin request, enough at a time that they share consensus rounds.
async fn each<T, F: Future>(items: Vec<T>, handle: impl FnMut(T) -> F) -> Vec<F::Output> {
    const AT_ONCE: usize = 256;
    futures::stream::iter(items).map(handle).buffered(AT_ONCE).collect().await
}
