//! A small blocking Kafka client that does exactly what a test tells it to.
//!
//! It never retries and never routes: every request goes to the node it was connected to. A Kafka
//! error code becomes an error that [`assert_refused`] can tell from any other failure.

pub mod batch;
mod connection;
pub mod groups;
pub mod log;
mod member;
mod produce;
pub mod settings;
mod share;
pub mod topics;

use std::fmt::Debug;

use anyhow::{Context, Result};
use kafka_protocol::error::{ParseResponseErrorCode, ResponseError};
use kafka_protocol::protocol::StrBytes;

pub use connection::{Connection, frame};
pub use member::Member;
pub use produce::produce_request;
pub use settings::Resource;
pub use share::{Ack, AcquireMode, acknowledged_topics};
pub use topics::{Topic, create_topic_request};

/// For the requests that say how long the broker may take.
const TIMEOUT_MS: i32 = 30_000;

/// Turns a Kafka error code into a result.
pub fn check(code: i16) -> Result<()> {
    code.err().map_or(Ok(()), |error| Err(error.into()))
}

/// Like [`check`], and keeps the broker's message for [`assert_refused_naming`].
pub fn check_explained(code: i16, message: &Option<StrBytes>) -> Result<()> {
    check(code).with_context(|| message.as_deref().unwrap_or("no message").to_owned())
}

/// Asserts that the broker answered, and with the `expected` error code.
#[track_caller]
pub fn assert_refused<T: Debug>(outcome: Result<T>, expected: ResponseError) {
    let code = outcome.as_ref().err().and_then(|error| error.downcast_ref());
    assert_eq!(code, Some(&expected), "the outcome was {outcome:?}");
}

/// Asserts the `expected` error code, and a message that contains `cause`.
#[track_caller]
pub fn assert_refused_naming<T: Debug>(outcome: Result<T>, expected: ResponseError, cause: &str) {
    let message = outcome.as_ref().err().map(ToString::to_string).unwrap_or_default();
    assert_refused(outcome, expected);
    assert!(message.contains(cause), "{message:?} does not name {cause:?}");
}

/// Any of the protocol's string types.
pub fn text<T: From<StrBytes>>(value: &str) -> T {
    StrBytes::from_string(value.to_owned()).into()
}
