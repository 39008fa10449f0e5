//! What can go wrong, by what the caller can do about it.

use tonic::{Code, Status};

/// The result of every call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Unless its variant says otherwise, the call that failed changed nothing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No node answered when the client was made.
    #[error("no Bailee node answers at {servers}: {cause}")]
    Unreachable {
        /// The addresses that were tried.
        servers: String,
        /// Why the last of them failed.
        cause: String,
    },
    /// The cluster gave no answer in time. The call may have taken effect, or may yet.
    #[error("the cluster is unavailable: {0}")]
    Unavailable(String),
    /// A name, setting or other argument is not allowed.
    #[error("{0}")]
    Invalid(String),
    /// A topic, partition, group or record does not exist.
    #[error("{0}")]
    NotFound(String),
    /// A topic of that name exists.
    #[error("{0}")]
    AlreadyExists(String),
    /// Something must change first, as when a group to be deleted has members.
    #[error("{0}")]
    Conflict(String),
    /// The cluster has reached a limit, or is short of disk space.
    #[error("{0}")]
    LimitReached(String),
    /// A record was not sent, because its key, value and headers are too large together.
    #[error("the record has {bytes} bytes, but the topic takes at most {limit}")]
    RecordTooLarge {
        /// Of the record.
        bytes: usize,
        /// The topic's `max.message.bytes`, or what a request can carry if that is less.
        limit: usize,
    },
    /// A verdict came after the record's lock had ended, so another worker may have had it.
    #[error("the record is no longer held: {0}")]
    LockLost(String),
    /// A handler ended its worker with [`Failure::stop`](crate::Failure::stop).
    #[error("{0}")]
    Stopped(String),
    /// The consumer has been closed.
    #[error("the consumer is closed")]
    Closed,
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        // Only a status that the server sent has no source.
        if let Some(cause) = std::error::Error::source(&status) {
            return Self::Unavailable(root_cause(cause));
        }
        let message = status.message().to_owned();
        match status.code() {
            Code::InvalidArgument | Code::OutOfRange | Code::Unimplemented => Self::Invalid(message),
            Code::NotFound => Self::NotFound(message),
            Code::AlreadyExists => Self::AlreadyExists(message),
            Code::FailedPrecondition | Code::PermissionDenied | Code::Unauthenticated => {
                Self::Conflict(message)
            }
            Code::ResourceExhausted => Self::LimitReached(message),
            // A connection that breaks inside a message shows as any of these.
            _ => Self::Unavailable(message),
        }
    }
}

/// tonic's own errors say only "transport error".
pub(crate) fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
