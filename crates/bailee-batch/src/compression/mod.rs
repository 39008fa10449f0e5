//! Bounded decompression of a batch's records.
//!
//! Each codec's format allows more than the clients can all read; its module says what is refused.

mod gzip;
mod lz4;
mod output;
mod snappy;
mod zstd;

use std::cell::Cell;
use std::fmt::Display;

use self::output::Output;
use crate::Error;

/// The most output buffer that a thread keeps between batches.
pub(crate) const RETAINED_BYTES: usize = 2 << 20;

thread_local! {
    static SPARE_BUFFER: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// How a batch's records are compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    None,
    Gzip,
    Snappy,
    Lz4,
    Zstd,
}

impl Compression {
    pub(crate) fn from_id(id: u8) -> Result<Self, Error> {
        match id {
            0 => Ok(Self::None),
            1 => Ok(Self::Gzip),
            2 => Ok(Self::Snappy),
            3 => Ok(Self::Lz4),
            4 => Ok(Self::Zstd),
            _ => Err(Error::UnsupportedCompression(id)),
        }
    }

    /// Lends `read` the records in `payload`, giving up once they inflate past `limit` bytes.
    pub(crate) fn with_records<T>(
        self,
        payload: &[u8],
        limit: usize,
        read: impl FnOnce(&[u8]) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let decompress = match self {
            Self::None => return read(payload),
            Self::Gzip => gzip::decompress,
            Self::Snappy => snappy::decompress,
            Self::Lz4 => lz4::decompress,
            Self::Zstd => zstd::decompress,
        };
        let mut buffer = SPARE_BUFFER.take();
        let mut output = Output::new(&mut buffer, limit);
        let result = decompress(payload, &mut output).and_then(|()| read(output.written()));
        if buffer.len() <= RETAINED_BYTES {
            SPARE_BUFFER.set(buffer);
        }
        result
    }
}

/// The batch's CRC held, so the producer wrote these very bytes and a retry would not help.
#[cold]
fn malformed(codec: &str, cause: impl Display) -> Error {
    Error::Invalid(format!("its {codec} data is malformed: {cause}"))
}
