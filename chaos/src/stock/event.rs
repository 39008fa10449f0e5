//! The lines that every client program prints.

use std::str::FromStr;

use anyhow::{Error, Result, bail};

use crate::record::{Delivery, Stored};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// The client confirmed a record. With `acks=0` its offset means nothing.
    Produced(Stored),
    /// A poll returned this many records.
    Polled(usize),
    Delivered(Delivery),
    /// The broker confirmed acknowledgements on this partition.
    Committed(i32),
    /// The client reported an error to its application.
    Failed(String),
}

impl FromStr for Event {
    type Err = Error;

    fn from_str(line: &str) -> Result<Self> {
        let stored = |partition: &str, offset: &str, value: &str| -> Result<_> {
            Ok(Stored { partition: partition.parse()?, offset: offset.parse()?, value: value.to_owned() })
        };
        Ok(match line.split(' ').collect::<Vec<_>>()[..] {
            ["produced", partition, offset, value] => Self::Produced(stored(partition, offset, value)?),
            ["polled", count] => Self::Polled(count.parse()?),
            ["delivered", partition, offset, count, value] => {
                Self::Delivered(Delivery { record: stored(partition, offset, value)?, count: count.parse()? })
            }
            ["committed", partition] => Self::Committed(partition.parse()?),
            ["failed", ref reason @ ..] => Self::Failed(reason.join(" ")),
            _ => bail!("`{line}` is no event"),
        })
    }
}
