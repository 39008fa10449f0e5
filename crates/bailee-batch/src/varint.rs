//! Zigzag varints, taken off the front of a slice or appended to a buffer.
//!
//! Bits beyond the type's width are refused: Java drops them, librdkafka keeps them and franz-go
//! gives up, so consumers would disagree about the record.

#[inline(always)]
pub(crate) fn take_i32(input: &mut &[u8]) -> Option<i32> {
    let zigzag = take_unsigned::<32>(input)? as u32;
    Some((zigzag >> 1) as i32 ^ -((zigzag & 1) as i32))
}

#[inline(always)]
pub(crate) fn take_i64(input: &mut &[u8]) -> Option<i64> {
    let zigzag = take_unsigned::<64>(input)?;
    Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
}

#[inline(always)]
fn take_unsigned<const BITS: u32>(input: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for index in 0..BITS.div_ceil(7) {
        let byte = u64::from(*input.split_off_first()?);
        let shift = 7 * index;
        if BITS - shift < 7 && byte >> (BITS - shift) != 0 {
            return None;
        }
        value |= (byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

/// How many bytes [`put`] appends.
pub(crate) fn len(value: i64) -> usize {
    (zigzag(value) | 1).ilog2() as usize / 7 + 1
}

fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

pub(crate) fn put(out: &mut Vec<u8>, value: i64) {
    let mut zigzag = zigzag(value);
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    out.push(zigzag as u8);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn extremes_decode() {
        assert_eq!(take_i32(&mut &[0x01][..]), Some(-1));
        assert_eq!(take_i32(&mut &b"\xfe\xff\xff\xff\x0f"[..]), Some(i32::MAX));
        assert_eq!(take_i32(&mut &b"\xff\xff\xff\xff\x0f"[..]), Some(i32::MIN));
        let longest = b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01";
        assert_eq!(take_i64(&mut &longest[..]), Some(i64::MIN));
    }

    #[test]
    fn excess_bits_and_missing_bytes_are_refused() {
        assert_eq!(take_i32(&mut &b"\x80\x80\x80\x80\x10"[..]), None);
        assert_eq!(take_i32(&mut &b"\x80\x80\x80\x80\x80\x00"[..]), None);
        assert_eq!(take_i32(&mut &b"\x80"[..]), None);
        let too_wide = b"\x80\x80\x80\x80\x80\x80\x80\x80\x80\x02";
        assert_eq!(take_i64(&mut &too_wide[..]), None);
    }
}
