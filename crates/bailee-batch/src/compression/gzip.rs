//! One gzip member without optional header fields, as Java, librdkafka and franz-go write it.
//!
//! librdkafka silently stops reading after the first member, and Go refuses long names and
//! comments. Such a stream could only be delivered decompressed, at up to a thousand times its size.

use std::io::Read;

use flate2::bufread::GzDecoder;

use super::{Output, malformed};
use crate::Error;

const MAGIC: &[u8] = b"\x1f\x8b";

pub(super) fn decompress(payload: &[u8], output: &mut Output) -> Result<(), Error> {
    let Some(&[_method, flags, ..]) = payload.strip_prefix(MAGIC) else {
        return Err(malformed("gzip", "it is not a member"));
    };
    if flags != 0 {
        return Err(malformed("gzip", "its header has flags, which not every consumer can read"));
    }
    let mut decoder = GzDecoder::new(payload);
    loop {
        match decoder.read(output.room_to_stream()).map_err(|cause| malformed("gzip", cause))? {
            0 => break,
            len => output.advance(len)?,
        }
    }
    if !decoder.into_inner().is_empty() {
        return Err(malformed("gzip", "bytes follow the first member, and not every consumer reads them"));
    }
    Ok(())
}
