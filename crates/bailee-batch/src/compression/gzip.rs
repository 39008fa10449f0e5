//! Gzip streams of one or more members.

use std::io::Read;

use flate2::bufread::MultiGzDecoder;
use memchr::memmem;

use super::{Output, malformed};
use crate::Error;

/// The two magic bytes, and deflate as the method.
const MEMBER_START: [u8; 3] = [0x1f, 0x8b, 0x08];
const RESERVED_FLAGS: u8 = 0xe0;

pub(super) fn decompress(payload: &[u8], output: &mut Output) -> Result<(), Error> {
    let mut decoder = MultiGzDecoder::new(payload);
    loop {
        match decoder.read(output.room_to_stream()) {
            Ok(0) => return Ok(()),
            Ok(len) => output.advance(len)?,
            Err(cause) => return Err(malformed("gzip", cause)),
        }
    }
}

/// Whether this valid stream is certainly a single member without optional header fields.
///
/// librdkafka silently stops after the first member, and Go refuses long names and comments. Only
/// inflating a member finds its end, so this looks for anything like the start of another, and
/// errs about once in 128 MiB.
pub(crate) fn is_surely_portable(payload: &[u8]) -> bool {
    let Some([0, rest @ ..]) = payload.strip_prefix(&MEMBER_START) else {
        return false;
    };
    memmem::find_iter(rest, &MEMBER_START)
        .all(|at| rest.get(at + MEMBER_START.len()).is_none_or(|flags| flags & RESERVED_FLAGS != 0))
}
