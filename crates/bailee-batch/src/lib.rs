//! The one codec for Kafka record batches (magic 2).
//!
//! A batch is stored exactly as its producer encoded it, so whatever [`validate`] lets in is what
//! consumers will parse. It therefore accepts only what Java, librdkafka and franz-go all read
//! alike. [`write_for_delivery`] gives a stored batch its offsets, and cuts it down when the
//! consumer was granted little of it.
//!
//! No input causes a panic. There is no compressor here, and no support for the message sets of
//! magic 0 and 1.

mod compression;
mod delivery;
mod error;
mod header;
mod record;
mod validate;
mod varint;

pub use compression::Compression;
pub use delivery::write_for_delivery;
pub use error::Error;
pub use header::is_compressed;
pub use validate::{Limits, Summary, validate};
