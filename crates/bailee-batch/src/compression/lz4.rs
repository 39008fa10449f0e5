//! One LZ4 frame of independent, non-empty blocks.
//!
//! The frame is parsed here because library readers accept more than the clients do. Java refuses
//! linked blocks and dictionaries and takes an empty block for the end; neither it nor librdkafka
//! reads a second frame.

use bytes::Buf;
use twox_hash::XxHash32;

use super::{Output, malformed};
use crate::Error;

const MAGIC: &[u8] = b"\x04\x22\x4d\x18";

const VERSION_1: u8 = 0x40;
const INDEPENDENT_BLOCKS: u8 = 0x20;
const BLOCK_CHECKSUMS: u8 = 0x10;
const CONTENT_SIZE: u8 = 0x08;
const CONTENT_CHECKSUM: u8 = 0x04;

const END_MARK: u32 = 0;
const STORED_BLOCK: u32 = 1 << 31;

struct Descriptor {
    flags: u8,
    max_block_len: usize,
    content_size: Option<u64>,
}

pub(super) fn decompress(mut payload: &[u8], output: &mut Output) -> Result<(), Error> {
    let frame = &mut payload;
    let Descriptor { flags, max_block_len, content_size } = take_descriptor(frame)?;
    loop {
        let word = frame.try_get_u32_le().map_err(|_| cut_short())?;
        if word == END_MARK {
            break;
        }
        let len = (word & !STORED_BLOCK) as usize;
        if len > max_block_len {
            return Err(malformed("lz4", "a block is larger than its frame allows"));
        }
        let block = frame.split_off(..len).ok_or_else(cut_short)?;
        if flags & BLOCK_CHECKSUMS != 0 {
            take_checksum_of(block, frame)?;
        }
        let written = if word & STORED_BLOCK != 0 {
            output.room(len).copy_from_slice(block);
            len
        } else {
            decompress_block(block, max_block_len, output)?
        };
        if written == 0 {
            return Err(malformed("lz4", "a block is empty"));
        }
        output.advance(written)?;
    }
    if flags & CONTENT_CHECKSUM != 0 {
        take_checksum_of(output.written(), frame)?;
    }
    if content_size.is_some_and(|size| size != output.written().len() as u64) {
        return Err(malformed("lz4", "the content size is wrong"));
    }
    if !frame.is_empty() {
        return Err(malformed("lz4", "bytes follow the frame"));
    }
    Ok(())
}

fn take_descriptor(frame: &mut &[u8]) -> Result<Descriptor, Error> {
    let Some(descriptor @ &[flags, block_size, ref rest @ ..]) = frame.strip_prefix(MAGIC) else {
        return Err(malformed("lz4", "it is not a frame"));
    };
    *frame = rest;
    let optional = BLOCK_CHECKSUMS | CONTENT_SIZE | CONTENT_CHECKSUM;
    if flags & !optional != VERSION_1 | INDEPENDENT_BLOCKS {
        return Err(malformed(
            "lz4",
            "the frame must be version 1, with independent blocks and no dictionary",
        ));
    }
    let max_block_len = match block_size {
        0x40 => 64 << 10,
        0x50 => 256 << 10,
        0x60 => 1 << 20,
        0x70 => 4 << 20,
        _ => return Err(malformed("lz4", "the block size is unknown")),
    };
    let content_size =
        (flags & CONTENT_SIZE != 0).then(|| frame.try_get_u64_le().map_err(|_| cut_short())).transpose()?;
    let hash = XxHash32::oneshot(0, &descriptor[..descriptor.len() - frame.len()]);
    if frame.try_get_u8().map_err(|_| cut_short())? != (hash >> 8) as u8 {
        return Err(malformed("lz4", "the descriptor's checksum is wrong"));
    }
    Ok(Descriptor { flags, max_block_len, content_size })
}

fn decompress_block(block: &[u8], max_len: usize, output: &mut Output) -> Result<usize, Error> {
    let len = measure_block(block)?;
    output.check_fits(len)?;
    // The library is stricter near the end of its room, where consumers have a whole block's worth.
    let room = (len + 64).min(max_len);
    lz4::block::decompress_to_buffer(block, Some(room as i32), output.room(room))
        .map_err(|_| malformed("lz4", "a block does not decompress"))
}

/// How far a block inflates, which it does not say: franz-go declares 4 MiB for even the smallest.
///
/// This also finds a match at offset 0, which the library reads as zeros but franz-go refuses.
fn measure_block(mut block: &[u8]) -> Result<usize, Error> {
    const MIN_MATCH_LEN: usize = 4;

    let mut len = 0;
    loop {
        let token = *block.split_off_first().ok_or_else(cut_short)?;
        let literals = take_length(token >> 4, &mut block)?;
        block.split_off(..literals).ok_or_else(cut_short)?;
        len += literals;
        if block.is_empty() {
            return Ok(len);
        }
        if block.try_get_u16_le().map_err(|_| cut_short())? == 0 {
            return Err(malformed("lz4", "a match has offset 0"));
        }
        len += MIN_MATCH_LEN + take_length(token & 0x0f, &mut block)?;
    }
}

/// A full half of a token goes on in further bytes, up to the first that is not full.
#[inline(always)]
fn take_length(half_token: u8, block: &mut &[u8]) -> Result<usize, Error> {
    let (mut len, mut goes_on) = (usize::from(half_token), half_token == 0x0f);
    while goes_on {
        let byte = *block.split_off_first().ok_or_else(cut_short)?;
        len += usize::from(byte);
        goes_on = byte == 0xff;
    }
    Ok(len)
}

fn take_checksum_of(bytes: &[u8], frame: &mut &[u8]) -> Result<(), Error> {
    if frame.try_get_u32_le().map_err(|_| cut_short())? != XxHash32::oneshot(0, bytes) {
        return Err(malformed("lz4", "a checksum is wrong"));
    }
    Ok(())
}

fn cut_short() -> Error {
    malformed("lz4", "the frame is cut short")
}
