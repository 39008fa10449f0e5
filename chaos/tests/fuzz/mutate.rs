//! Turns a sound request into one that no client would send.
//!
//! Most mutants still decode, since those reach furthest into the node.

use anyhow::Result;
use bailee_chaos::wire::batch::RECORDS;
use bailee_chaos::wire::frame;
use rand::prelude::*;

use crate::batches;
use crate::damage::{change_bytes, change_number, noise, other_number};
use crate::fields::{self, Field, Prefix};
use crate::samples::{Sample, setting_names};
use crate::scene::Scene;

/// At the edges of what names and settings allow.
const WORDS: &[&str] = &[
    "",
    ".",
    "..",
    " ",
    "a/b",
    "a,b,,",
    "\0",
    "ünï☃",
    "__consumer_offsets",
    "0",
    "1",
    "-1",
    "-2",
    "1000",
    "2147483647",
    "4294967296",
    "9223372036854775807",
    "-9223372036854775808",
    "18446744073709551615",
    "1e999",
    "NaN",
    "true",
    "compact",
    "by_duration:",
    "by_duration:PT0S",
    "by_duration:-PT1H",
    "by_duration:PT0.0000000001S",
    "by_duration:P106751991167300D",
    "by_duration:PT9223372036854775807S",
    "by_duration:Pé",
];

/// The whole frame of a mutant of `sample`.
pub fn mutant(sample: &Sample, scene: &mut Scene) -> Result<Vec<u8>> {
    let (mut header, mut body) = (sample.header.clone(), sample.body.clone());
    let must_decode = scene.random.random_ratio(3, 4);
    for _ in 0..scene.one_of(&[1, 1, 1, 2, 2, 4]) {
        if body.is_empty() || scene.random.random_ratio(1, 25) {
            header = with_a_field_changed(&header, scene)?;
            continue;
        }
        body = loop {
            let changed = with_a_field_changed(&body, scene)?;
            if !must_decode || sample.decodes(&changed) {
                break changed;
            }
        };
    }
    let (random, mut payload) = (&mut scene.random, fields::encode(&[header, body].concat()));
    if !must_decode && random.random_ratio(1, 3) {
        change_bytes(random, &mut payload);
    }
    let mut frame = frame(&payload);
    if !must_decode && random.random_ratio(1, 10) {
        change_number(random, &mut frame[..4]);
    }
    Ok(frame)
}

fn with_a_field_changed(fields: &[Field], scene: &mut Scene) -> Result<Vec<Field>> {
    let mut fields = fields.to_vec();
    change_field(fields.choose_weighted_mut(&mut scene.random, weight)?, scene)?;
    Ok(fields)
}

/// Single bytes are many, and most are counts, whose change only makes a request unreadable.
fn weight(field: &Field) -> u32 {
    match field {
        Field::Fixed(bytes) if bytes.len() == 1 => 1,
        Field::Fixed(bytes) if bytes.len() == 8 => 10,
        Field::Fixed(_) | Field::Text(..) => 3,
        Field::Batch(..) => 60,
    }
}

fn change_field(field: &mut Field, scene: &mut Scene) -> Result<()> {
    let random = &mut scene.random;
    match field {
        Field::Text(prefix, bytes) | Field::Batch(prefix, bytes) if random.random_ratio(1, 8) => {
            *field = Field::Fixed(null_or_wrong_length(random, *prefix, bytes));
        }
        Field::Text(_, text) => *text = other_text(scene, text),
        Field::Batch(_, batch) if batch.len() < RECORDS => change_bytes(random, batch),
        Field::Batch(_, batch) => *batch = batches::faulty(random, batch)?.into(),
        Field::Fixed(bytes) => match bytes.len() {
            1 if random.random_ratio(1, 4) => *bytes = long_count(random),
            1..=8 => change_number(random, bytes),
            16 => *bytes = [0, 1, u128::MAX, random.random()].choose(random).unwrap().to_be_bytes().into(),
            _ => change_bytes(random, bytes),
        },
    }
    Ok(())
}

fn null_or_wrong_length(random: &mut StdRng, prefix: Prefix, bytes: &[u8]) -> Vec<u8> {
    if random.random() {
        return prefix.encode(-1);
    }
    [&prefix.encode(other_number(random, bytes.len() as i64, 4)), bytes].concat()
}

/// A varint of several bytes, or a count of one tagged field followed by that field.
fn long_count(random: &mut StdRng) -> Vec<u8> {
    if random.random() {
        return Prefix::Compact.encode(other_number(random, 0, 4));
    }
    let (tag, value) = (random.random_range(0..3), noise(random, 20));
    [vec![1, tag, value.len() as u8], value].concat()
}

fn other_text(scene: &mut Scene, text: &[u8]) -> Vec<u8> {
    let (names, random) = (scene.names(), &mut scene.random);
    match random.random_range(0..10) {
        0..4 => WORDS.choose(random).unwrap().as_bytes().into(),
        4 | 5 => names.choose(random).unwrap().as_bytes().into(),
        6 => setting_names().choose(random).unwrap().into(),
        7 => vec![b'x'; *[36, 37, 249, 250, 256, 32_767, 70_000].choose(random).unwrap()],
        // A message that quotes this and is cut to fit may be cut inside a character.
        8 => "☃".repeat(*[83, 100, 10_922].choose(random).unwrap()).into(),
        _ => {
            let mut text = text.to_vec();
            change_bytes(random, &mut text);
            text
        }
    }
}
