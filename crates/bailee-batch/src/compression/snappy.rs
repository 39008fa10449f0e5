//! Snappy: one raw block from librdkafka and franz-go, or xerial's chunks of blocks from Java.

use bytes::Buf;

use super::{Output, malformed};
use crate::Error;

const XERIAL_MAGIC: &[u8] = b"\x82SNAPPY\0";
/// The densest element is a copy of 64 bytes, written in three.
const MAX_EXPANSION: usize = 22;

pub(super) fn decompress(payload: &[u8], output: &mut Output) -> Result<(), Error> {
    let Some(mut chunks) = payload.strip_prefix(XERIAL_MAGIC) else {
        return decompress_block(payload, output);
    };
    // Java refuses a version below 1, and ignores the oldest compatible version that follows.
    let (Ok(1..), Ok(_)) = (chunks.try_get_i32(), chunks.try_get_i32()) else {
        return Err(malformed("snappy", "bad xerial version"));
    };
    while !chunks.is_empty() {
        let block = chunks
            .try_get_u32()
            .ok()
            .and_then(|len| chunks.split_off(..len as usize))
            .ok_or_else(|| malformed("snappy", "a chunk is cut short"))?;
        decompress_block(block, output)?;
    }
    Ok(())
}

fn decompress_block(block: &[u8], output: &mut Output) -> Result<(), Error> {
    let claimed = snap::raw::decompress_len(block).map_err(|cause| malformed("snappy", cause))?;
    output.check_fits(claimed)?;
    if claimed / MAX_EXPANSION > block.len() {
        return Err(malformed("snappy", "a block claims more than it can hold"));
    }
    let len = snap::raw::Decoder::new()
        .decompress(block, output.room(claimed))
        .map_err(|cause| malformed("snappy", cause))?;
    output.advance(len)
}
