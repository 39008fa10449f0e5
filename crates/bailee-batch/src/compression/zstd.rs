//! Standard Zstandard frames, streamed as Java streams them.
//!
//! The decoder's window is touched only as far as output is produced, so at worst it doubles the
//! memory that the output limit allows.

use std::cell::Cell;

use zstd::zstd_safe::{DCtx, InBuffer, OutBuffer, get_error_name};

use super::{Output, RETAINED_BYTES, malformed};
use crate::Error;

const MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";
/// Such a frame names no window: it uses its content size.
const SINGLE_SEGMENT: u8 = 0x20;
/// The descriptor of 128 MiB: what Java writes at level 22, and the most that it reads.
const MAX_WINDOW: u8 = (27 - 10) << 3;

thread_local! {
    static SPARE_CONTEXT: Cell<Option<DCtx<'static>>> = const { Cell::new(None) };
}

pub(super) fn decompress(mut payload: &[u8], output: &mut Output) -> Result<(), Error> {
    // A failure leaves the context inside a frame, and drops it.
    let mut context = SPARE_CONTEXT.take().unwrap_or_default();
    while !payload.is_empty() {
        check_frame_header(payload)?;
        payload = decompress_frame(&mut context, payload, output)?;
    }
    // Java's default level asks for a window of 2 MiB, which this leaves room for.
    if context.sizeof() <= 2 * RETAINED_BYTES {
        SPARE_CONTEXT.set(Some(context));
    }
    Ok(())
}

/// The library has the same bound on windows, but waives it for frames that fit its output buffer.
fn check_frame_header(frame: &[u8]) -> Result<(), Error> {
    let Some(&[flags, window, ..]) = frame.strip_prefix(MAGIC) else {
        return Err(malformed("zstd", "it is not a standard frame"));
    };
    if flags & SINGLE_SEGMENT == 0 && window > MAX_WINDOW {
        return Err(malformed("zstd", "its window is larger than 128 MiB"));
    }
    Ok(())
}

/// Returns what follows the frame.
fn decompress_frame<'a>(context: &mut DCtx, frame: &'a [u8], output: &mut Output) -> Result<&'a [u8], Error> {
    if let Ok(Some(claimed)) = zstd::zstd_safe::get_frame_content_size(frame) {
        output.check_fits(usize::try_from(claimed).unwrap_or(usize::MAX))?;
    }
    let mut input = InBuffer::around(frame);
    loop {
        let mut room = OutBuffer::around(output.room_to_stream());
        let still_expected = context
            .decompress_stream(&mut room, &mut input)
            .map_err(|code| malformed("zstd", get_error_name(code)))?;
        let written = room.pos();
        output.advance(written)?;
        if still_expected == 0 {
            return Ok(&frame[input.pos()..]);
        }
        if written == 0 && input.pos() == frame.len() {
            return Err(malformed("zstd", "the frame is cut short"));
        }
    }
}
