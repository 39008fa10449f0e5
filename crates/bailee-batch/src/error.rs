/// Why a batch was refused. Each variant stands for one of Kafka's error codes.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The bytes may have been damaged on the way, so producers retry: `CORRUPT_MESSAGE`.
    #[error("corrupt record batch: {0}")]
    Corrupt(String),
    /// The batch was built wrongly, and sending it again cannot help: `INVALID_RECORD`.
    #[error("invalid record batch: {0}")]
    Invalid(String),
    /// `MESSAGE_TOO_LARGE`.
    #[error(
        "record batch exceeds the limit of {limit} bytes{}",
        if *decompressed { " once decompressed" } else { "" }
    )]
    TooLarge {
        limit: usize,
        /// Whether the limit is the one on decompressed records.
        decompressed: bool,
    },
    /// A message set of magic 0 or 1, which Kafka answers with `INVALID_RECORD`.
    #[error("message format {0} is not supported: only record batches of magic 2 are")]
    UnsupportedFormat(u8),
    /// `UNSUPPORTED_COMPRESSION_TYPE`.
    #[error("compression type {0} is unknown")]
    UnsupportedCompression(u8),
}

/// Returns [`Error::Invalid`] with a formatted cause unless the condition holds.
macro_rules! require {
    ($condition:expr, $($cause:tt)+) => {
        if !$condition {
            return Err($crate::Error::Invalid(format!($($cause)+)));
        }
    };
}
pub(crate) use require;
