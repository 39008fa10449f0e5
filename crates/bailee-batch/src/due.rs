//! The header by which a record asks to be delivered no earlier than a time.

use std::num::IntErrorKind;

pub const DELIVER_AT: &str = "bailee-deliver-at";

/// Milliseconds since the Unix epoch, or None unless the value is a whole number. A time before the
/// epoch is just as past as the epoch itself.
pub fn parse(value: Option<&[u8]>) -> Option<u64> {
    match str::from_utf8(value?).ok()?.trim().parse::<i64>() {
        Ok(time_ms) => Some(time_ms.max(0) as u64),
        Err(error) => (*error.kind() == IntErrorKind::NegOverflow).then_some(0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_numbers_are_times() {
        let time = |text: &str| parse(Some(text.as_bytes()));
        assert_eq!(["1767225600000", " 5\r\n", "+7"].map(time), [Some(1_767_225_600_000), Some(5), Some(7)]);
        assert_eq!(["-1", "-99999999999999999999"].map(time), [Some(0); 2]);
        assert_eq!(["", "soon", "1.5", "1e12", "99999999999999999999"].map(time), [None; 5]);
        assert_eq!([parse(None), parse(Some(&5_u64.to_be_bytes()))], [None; 2]);
    }
}
