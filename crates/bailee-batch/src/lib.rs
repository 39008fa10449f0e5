//! The one codec for Kafka record batches (magic 2).
//!
//! A batch is stored exactly as its producer encoded it, so whatever [`validate`] lets in is what
//! consumers will parse. It therefore accepts only what Java, librdkafka and franz-go all read
//! alike. [`write_for_delivery`] gives a stored batch its offsets, and cuts it down when the
//! consumer was granted little of it. [`read_records`], [`Unpacked`] and [`Builder`] let the broker
//! look inside a batch and write one of its own.
//!
//! No input causes a panic. There is no compressor here, and no support for the message sets of
//! magic 0 and 1.

mod builder;
mod compression;
mod delivery;
mod due;
mod error;
mod header;
mod read;
mod record;
mod unpack;
mod validate;
mod varint;

pub use builder::Builder;
pub use compression::Compression;
pub use delivery::write_for_delivery;
pub use due::{DELIVER_AT, parse as parse_due_ms};
pub use error::Error;
pub use read::{Header, Record, read_records};
pub use unpack::{SharedRecord, Unpacked};
pub use validate::{Limits, Summary, validate};
