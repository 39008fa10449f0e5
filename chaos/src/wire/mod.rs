//! A small blocking Kafka client that does exactly what a test tells it to.
//!
//! It never retries and never routes: every request goes to the node it was connected to. A Kafka
//! error code becomes an error that [`assert_refused`] can tell from any other failure.

mod admin;
pub mod batch;
mod connection;
mod member;
mod produce;
mod share;

use std::fmt::Debug;

use anyhow::Result;
use kafka_protocol::error::{ParseResponseErrorCode, ResponseError};
use kafka_protocol::protocol::StrBytes;

pub use admin::{Topic, create_topic_request, set_group_request};
pub use connection::{Connection, frame};
pub use member::Member;
pub use produce::produce_request;
pub use share::{Ack, AcquireMode};

/// Turns a Kafka error code into a result.
pub fn check(code: i16) -> Result<()> {
    code.err().map_or(Ok(()), |error| Err(error.into()))
}

/// Asserts that the broker answered, and with the `expected` error code.
#[track_caller]
pub fn assert_refused<T: Debug>(outcome: Result<T>, expected: ResponseError) {
    let code = outcome.as_ref().err().and_then(|error| error.downcast_ref());
    assert_eq!(code, Some(&expected), "the outcome was {outcome:?}");
}

/// Any of the protocol's string types.
pub fn text<T: From<StrBytes>>(value: &str) -> T {
    StrBytes::from_string(value.to_owned()).into()
}
