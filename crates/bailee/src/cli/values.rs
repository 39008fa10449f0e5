//! Values of flags, as people type them.

use std::time::{Duration, SystemTime};

use bailee_client::proto::RecordRange;
use bailee_client::proto::selection::{Partitions, Scope};
use clap::Args;
use jiff::{Span, SpanRelativeTo, Timestamp};

pub fn duration(text: &str) -> Result<Duration, String> {
    let parse =
        || text.parse::<Span>().ok()?.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok();
    let zero = (text == "0").then_some(Duration::ZERO);
    zero.or_else(parse)
        .ok_or_else(|| "give a length of time with its unit, such as 500ms, 30s, 1h30m or 2d".into())
}

pub fn time(text: &str) -> Result<SystemTime, String> {
    let time = text.parse::<Timestamp>().map(SystemTime::from);
    time.map_err(|_| {
        "give a time with its zone, such as 2027-01-31T09:00:00Z or 2027-01-31T09:00+01:00".into()
    })
}

pub fn pair(text: &str) -> Result<(String, String), String> {
    let pair = text.split_once('=').filter(|(name, _)| !name.trim().is_empty());
    pair.map(|(name, value)| (name.trim().to_owned(), value.to_owned()))
        .ok_or_else(|| "give NAME=VALUE".into())
}

/// A shell does not turn `\t` into a tab, though that is what was meant.
pub fn separator(text: &str) -> Result<String, String> {
    match text {
        "" => Err("a separator has at least one character".into()),
        r"\t" => Ok("\t".into()),
        _ => Ok(text.into()),
    }
}

/// One record, as listings name it.
#[derive(Clone)]
pub struct RecordId {
    pub topic: String,
    pub partition: u32,
    pub offset: u64,
}

pub fn record_id(text: &str) -> Result<RecordId, String> {
    let parse = || {
        let [topic, partition, offset] = text.trim().split('/').collect::<Vec<_>>()[..] else { return None };
        let offset = offset.parse().ok().filter(|&offset| offset < u64::MAX)?;
        Some(RecordId { topic: topic.into(), partition: partition.parse().ok()?, offset })
    };
    parse().ok_or_else(|| "give a record as TOPIC/PARTITION/OFFSET, such as jobs/0/17".into())
}

impl RecordId {
    pub fn each_of(range: Option<RecordRange>) -> impl Iterator<Item = Self> {
        let range = range.unwrap_or_default();
        let (partition, offsets) = (range.partition(), range.first_offset()..range.end_offset());
        offsets.map(move |offset| Self { topic: range.topic.clone(), partition, offset })
    }

    pub fn into_range(self) -> RecordRange {
        let Self { topic, partition, offset } = self;
        RecordRange {
            topic,
            partition: Some(partition),
            first_offset: Some(offset),
            end_offset: Some(offset + 1),
        }
    }
}

impl std::fmt::Display for RecordId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}/{}", self.topic, self.partition, self.offset)
    }
}

/// The flags that narrow a command to some of a group's partitions.
#[derive(Args)]
pub struct Narrowing {
    /// Only this topic [default: all that the group reads]
    #[arg(short, long)]
    topic: Option<String>,
    /// Only this partition of the topic. May be repeated
    #[arg(short, long, value_name = "N", requires = "topic", value_delimiter = ',')]
    partition: Vec<u32>,
}

impl Narrowing {
    pub fn scope(&self) -> Scope {
        match self.topic.clone() {
            None => Scope::All(true),
            Some(topic) if self.partition.is_empty() => Scope::Topic(topic),
            Some(topic) => Scope::Partitions(Partitions { topic, indexes: self.partition.clone() }),
        }
    }

    /// For a question to the user.
    pub fn in_words(&self) -> String {
        match &self.topic {
            None => "on all its topics".into(),
            Some(topic) if self.partition.is_empty() => format!("on topic {topic}"),
            Some(topic) => format!("on partitions {:?} of topic {topic}", self.partition),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_length_of_time_needs_its_unit() {
        let ms = |text| duration(text).ok().map(|duration| duration.as_millis());
        let read = ["0", "500ms", "1.5s", "1h 30m", "2 days", "PT1M"].map(ms);
        assert_eq!(read, [0, 500, 1500, 5_400_000, 172_800_000, 60_000].map(Some));
        assert_eq!(["30", "-5s", "", "1 month"].map(ms), [None; 4]);
    }
}
