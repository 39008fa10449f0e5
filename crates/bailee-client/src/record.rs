//! A record on its way to a topic.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bailee_proto::v1::{Header, NewRecord};
use bytes::Bytes;

/// The last second that a protobuf timestamp can name.
const END_OF_TIME: Duration = Duration::from_secs(253_402_300_799);

/// A value, and perhaps a key, headers and a time. Text and bytes convert into one.
///
/// ```
/// use std::time::Duration;
///
/// let reminder = bailee_client::Record::new(r#"{"invoice": 17}"#)
///     .key("customer-4")
///     .header("content-type", "application/json")
///     .delay(Duration::from_secs(3600));
/// assert_eq!(reminder.size(), 53);
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct Record(pub(crate) NewRecord);

impl Record {
    /// A record with only a value.
    pub fn new(value: impl Into<Bytes>) -> Self {
        Self(NewRecord { value: value.into(), ..NewRecord::default() })
    }

    /// Replaces its value.
    pub fn value(mut self, value: impl Into<Bytes>) -> Self {
        self.0.value = value.into();
        self
    }

    /// Chooses its partition, as in Java's producer. A group can keep each key's records in order.
    pub fn key(mut self, key: impl Into<Bytes>) -> Self {
        self.0.key = Some(key.into());
        self
    }

    /// Adds a header. Names may repeat.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<Bytes>) -> Self {
        self.0.headers.push(Header { name: name.into(), value: value.into() });
        self
    }

    /// No group gets it before this time, by the cluster's clock.
    pub fn deliver_at(mut self, time: SystemTime) -> Self {
        self.0.deliver_time = Some(time.clamp(UNIX_EPOCH, UNIX_EPOCH + END_OF_TIME).into());
        self
    }

    /// [`Record::deliver_at`] this long from now.
    pub fn delay(self, delay: Duration) -> Self {
        self.deliver_at(SystemTime::now() + delay.min(END_OF_TIME))
    }

    /// The bytes of its key, value and headers, which the topic's `max.message.bytes` bounds.
    pub fn size(&self) -> usize {
        let headers: usize = self.0.headers.iter().map(|header| header.name.len() + header.value.len()).sum();
        self.0.key.as_ref().map_or(0, Bytes::len) + self.0.value.len() + headers
    }
}

impl<T: Into<Bytes>> From<T> for Record {
    fn from(value: T) -> Self {
        Self::new(value)
    }
}
