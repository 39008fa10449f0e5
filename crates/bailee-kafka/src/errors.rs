//! From the broker's refusals to Kafka's error codes.

use bailee_proto::{Reason, Refusal};
use kafka_protocol::ResponseError;
use kafka_protocol::protocol::StrBytes;

/// A message may quote what the client sent, and older versions cannot carry a long string.
const MAX_MESSAGE_BYTES: usize = 1024;

/// The error fields of a response, which by default say that there is none.
#[derive(Clone, Default)]
pub(crate) struct Status {
    pub code: i16,
    pub message: Option<StrBytes>,
}

impl Status {
    pub fn new(error: ResponseError, message: impl Into<String>) -> Self {
        let mut message = message.into();
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        Self { code: error.code(), message: Some(message.into()) }
    }

    /// Puts `error` in the place of a timeout, where clients do not retry Kafka's own timeout error.
    pub fn or_on_timeout(self, error: ResponseError) -> Self {
        let is_timeout = self.code == ResponseError::RequestTimedOut.code();
        Self { code: if is_timeout { error.code() } else { self.code }, ..self }
    }

    /// For a request to a group's coordinator, where clients retry only its own errors.
    pub fn of_coordinator<T>(result: Result<T, impl Into<Self>>) -> (Self, Option<T>) {
        let (status, value) = Self::split(result);
        (status.or_on_timeout(ResponseError::CoordinatorLoadInProgress), value)
    }

    /// The status of a result, and its value if it has one.
    pub fn split<T>(result: Result<T, impl Into<Self>>) -> (Self, Option<T>) {
        match result {
            Ok(value) => (Self::default(), Some(value)),
            Err(error) => (error.into(), None),
        }
    }
}

impl From<Refusal> for Status {
    fn from(refusal: Refusal) -> Self {
        use ResponseError as E;
        let error = match refusal.reason() {
            Reason::Internal | Reason::OutOfTurn | Reason::NotSubscribed => E::UnknownServerError,
            Reason::TimedOut => E::RequestTimedOut,
            Reason::InvalidRequest => E::InvalidRequest,
            Reason::Unsupported => E::UnsupportedVersion,
            Reason::LimitReached => E::PolicyViolation,
            Reason::InvalidSetting => E::InvalidConfig,
            Reason::Moved => E::NotLeaderOrFollower,
            Reason::DiskFull => E::KafkaStorageError,
            Reason::UnknownTopicId => E::UnknownTopicId,
            Reason::UnknownTopicOrPartition => E::UnknownTopicOrPartition,
            Reason::TopicExists => E::TopicAlreadyExists,
            Reason::InvalidTopicName => E::InvalidTopicException,
            Reason::InvalidPartitions => E::InvalidPartitions,
            Reason::InvalidReplication => E::InvalidReplicationFactor,
            Reason::OffsetOutOfRange => E::OffsetOutOfRange,
            Reason::CorruptBatch => E::CorruptMessage,
            Reason::InvalidBatch => E::InvalidRecord,
            Reason::BatchTooLarge => E::MessageTooLarge,
            Reason::UnsupportedCompression => E::UnsupportedCompressionType,
            Reason::UnknownProducer => E::UnknownProducerId,
            Reason::StaleProducerEpoch => E::InvalidProducerEpoch,
            Reason::OutOfOrderSequence => E::OutOfOrderSequenceNumber,
            Reason::InvalidTimestamp => E::InvalidTimestamp,
            Reason::GroupNotEmpty => E::NonEmptyGroup,
            Reason::InvalidGroupName => E::InvalidGroupId,
            Reason::UnknownGroup => E::GroupIdNotFound,
            Reason::UnknownMember => E::UnknownMemberId,
            Reason::FencedMemberEpoch => E::FencedMemberEpoch,
            Reason::GroupFull => E::GroupMaxSizeReached,
            Reason::UnknownSession | Reason::FencedSession => E::ShareSessionNotFound,
            Reason::WrongSessionEpoch => E::InvalidShareSessionEpoch,
            Reason::TooManySessions => E::ShareSessionLimitReached,
            Reason::NotHeld => E::InvalidRecordState,
        };
        Self::new(error, refusal.message)
    }
}
