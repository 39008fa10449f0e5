//! Finds the fields of an encoded message by watching its decoder, so that no layout is written here.

use std::ops::Range;

use anyhow::Result;
use bailee_chaos::wire::batch::{MAGIC, RECORDS};
use bytes::{Buf, Bytes};
use integer_encoding::VarInt;
use kafka_protocol::protocol::Decodable;
use kafka_protocol::protocol::buf::ByteBuf;

#[derive(Clone, Debug)]
pub enum Field {
    /// A number, flag, count or id, told apart only by width. Each byte of a varint is one of these.
    Fixed(Vec<u8>),
    Text(Prefix, Vec<u8>),
    Batch(Prefix, Vec<u8>),
}

/// How the length in front of some bytes is written.
#[derive(Clone, Copy, Debug)]
pub enum Prefix {
    Compact,
    Fixed { width: usize },
}

impl Prefix {
    /// A `length` of -1 is a null.
    pub fn encode(self, length: i64) -> Vec<u8> {
        match self {
            Self::Compact => (length.wrapping_add(1) as u32).encode_var_vec(),
            Self::Fixed { width } => narrowed(length, width),
        }
    }
}

/// The low `width` bytes of `number`, as the protocol writes them.
pub fn narrowed(number: i64, width: usize) -> Vec<u8> {
    number.to_be_bytes()[8 - width..].to_vec()
}

impl Field {
    pub fn encode(&self) -> Vec<u8> {
        match self {
            Self::Fixed(bytes) => bytes.clone(),
            Self::Text(prefix, bytes) | Self::Batch(prefix, bytes) => {
                [&prefix.encode(bytes.len() as i64), &bytes[..]].concat()
            }
        }
    }
}

pub fn encode(fields: &[Field]) -> Vec<u8> {
    fields.iter().flat_map(Field::encode).collect()
}

/// The fields of `message`, which is an `M` of this version.
pub fn split<M: Decodable>(message: &[u8], version: i16) -> Result<Vec<Field>> {
    let mut watcher = Watcher { rest: Bytes::copy_from_slice(message), fields: Vec::new() };
    M::decode(&mut watcher, version)?;
    assert_eq!(encode(&watcher.fields), message, "the fields do not add up to their message");
    Ok(watcher.fields)
}

struct Watcher {
    rest: Bytes,
    fields: Vec<Field>,
}

impl Watcher {
    /// Takes back the length that was read just before this many bytes.
    fn take_prefix(&mut self, length: usize) -> Prefix {
        match self.fields.pop().map_or(0, |field| field.encode().len()) {
            1 => {
                let earlier_bytes = Prefix::Compact.encode(length as i64).len() - 1;
                self.fields.truncate(self.fields.len() - earlier_bytes);
                Prefix::Compact
            }
            width => Prefix::Fixed { width },
        }
    }
}

impl Buf for Watcher {
    fn remaining(&self) -> usize {
        self.rest.len()
    }

    fn chunk(&self) -> &[u8] {
        &self.rest
    }

    fn advance(&mut self, width: usize) {
        self.fields.push(Field::Fixed(self.rest.split_to(width).into()));
    }
}

impl ByteBuf for Watcher {
    fn peek_bytes(&mut self, range: Range<usize>) -> Bytes {
        self.rest.slice(range)
    }

    fn get_bytes(&mut self, length: usize) -> Bytes {
        let (prefix, bytes) = (self.take_prefix(length), self.rest.split_to(length));
        let is_batch = length >= RECORDS && bytes[MAGIC] == 2;
        self.fields.push(if is_batch { Field::Batch } else { Field::Text }(prefix, bytes.to_vec()));
        bytes
    }
}
