//! Changes to numbers and bytes, whatever they are part of.

use rand::prelude::*;

use crate::fields::narrowed;

/// A number near `number`, near zero, or at an edge of what `width` bytes or fewer can hold.
pub fn other_number(random: &mut StdRng, number: i64, width: usize) -> i64 {
    let max = i64::MAX >> (64 - 8 * width);
    match random.random_range(0..8) {
        0 | 1 => number.wrapping_add(*[-2, -1, 1, 2].choose(random).unwrap()),
        2 | 3 => random.random_range(-7..=7),
        4 => max - random.random_range(0..3),
        5 => -max - random.random_range(0..2),
        6 => (1 << random.random_range(0..8 * width - 1)) - random.random_range(0..2),
        _ => random.random::<i64>() >> (64 - 8 * width),
    }
}

/// Replaces a big-endian number of up to eight bytes.
pub fn change_number(random: &mut StdRng, bytes: &mut [u8]) {
    let sign = i64::from(bytes[0] as i8) >> 7;
    let number = bytes.iter().fold(sign, |number, &byte| number << 8 | i64::from(byte));
    bytes.copy_from_slice(&narrowed(other_number(random, number, bytes.len()), bytes.len()));
}

pub fn noise(random: &mut StdRng, max_length: usize) -> Vec<u8> {
    (0..random.random_range(1..=max_length)).map(|_| random.random()).collect()
}

/// Flips, overwrites, drops, repeats or adds bytes, or cuts the rest off.
pub fn change_bytes(random: &mut StdRng, bytes: &mut Vec<u8>) {
    if bytes.is_empty() {
        return bytes.extend(noise(random, 8));
    }
    let start = random.random_range(0..bytes.len());
    let span = start..bytes.len().min(start + random.random_range(1..=8));
    match random.random_range(0..7) {
        0 => bytes[start] ^= 1 << random.random_range(0..8),
        1 => bytes[span].fill(*[0, 0x7f, 0x80, 0xff].choose(random).unwrap()),
        2 => drop(bytes.drain(span)),
        3 => drop(bytes.splice(start..start, bytes[span].to_vec())),
        4 => drop(bytes.splice(span, noise(random, 8))),
        5 => bytes.extend(noise(random, 40)),
        _ => bytes.truncate(start),
    }
}
