//! `bailee produce`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Read};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, bail};
use bailee_client::{Client, Error, Producer, Record};
use bytes::Bytes;
use clap::Args;
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde_json::json;
use tokio::runtime::Handle;

use super::output::{count, progress};
use super::{Output, values};

pub const EXAMPLES: &str = "\
Empty lines are skipped. A missing topic is created, if the cluster allows that.

Examples:
  echo hello | bailee produce jobs
  bailee produce jobs orders.jsonl --header source=import
  bailee produce jobs orders.tsv --key-separator '\\t'
  echo remind | bailee produce jobs --delay 1h30m";

const LOOK: Duration = Duration::from_millis(100);
/// Allowed in a line beyond the largest record: its ending and its separator.
const SLACK_BYTES: usize = 1024;

#[derive(Args)]
pub struct Produce {
    topic: String,
    /// [default: standard input]
    file: Option<PathBuf>,
    /// The key of every record
    #[arg(short, long)]
    key: Option<String>,
    /// Take each line up to this as its key
    #[arg(short = 'K', long, value_name = "TEXT", conflicts_with = "key", value_parser = values::separator)]
    key_separator: Option<String>,
    /// A header for every record. May be repeated
    #[arg(short = 'H', long, value_name = "NAME=VALUE", value_parser = values::pair)]
    header: Vec<(String, String)>,
    /// Deliver each record no sooner than this after it is read, such as 30s or 2h
    #[arg(short, long, value_name = "DURATION", value_parser = values::duration)]
    delay: Option<Duration>,
    /// Deliver no sooner than this, such as 2027-01-31T09:00:00Z
    #[arg(long, value_name = "TIME", conflicts_with = "delay", value_parser = values::time)]
    at: Option<SystemTime>,
    /// Send everything to this partition [default: by key]
    #[arg(short, long, value_name = "N")]
    partition: Option<u32>,
}

impl Produce {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let file = self.file.as_ref().filter(|path| path.as_os_str() != "-");
        let is_typed = file.is_none() && io::stdin().is_terminal();
        let input: Box<dyn Read + Send> = match file {
            Some(path) => {
                Box::new(File::open(path).with_context(|| format!("cannot read {}", path.display()))?)
            }
            None => Box::new(io::stdin()),
        };
        let topic = self.topic.clone();
        let producer = match self.partition {
            Some(partition) => client.partition_producer(&topic, partition).await?,
            None => client.producer(&topic).await?,
        };
        if is_typed {
            tracing::warn!("Type a record on each line, and end with Ctrl-D.");
        }
        let bar = (!is_typed).then(|| progress("{human_pos} records produced"));
        let queued = Arc::new(AtomicU64::new(0));
        let mut reading = tokio::task::spawn_blocking({
            let (producer, queued) = (producer.clone(), queued.clone());
            move || Handle::current().block_on(self.queue_lines(input, &producer, &queued))
        });
        // Input may pause for long, so what is queued is watched from here.
        let mut stored = 0;
        loop {
            let ended = tokio::time::timeout(LOOK, &mut reading).await;
            let flushing = queued.load(Ordering::Acquire);
            let so_far = |stored| format!("stopped after {}", count(stored, "record"));
            producer
                .flush()
                .await
                .with_context(|| format!("{}, and some more may be stored", so_far(stored)))?;
            stored = flushing;
            bar.iter().for_each(|bar| bar.set_position(stored));
            if let Ok(read) = ended {
                drop(bar);
                read?.with_context(|| so_far(stored))?;
                let sentence = format!("Produced {} to {topic}.", count(stored, "record"));
                return out.report(&sentence, &json!({"topic": topic, "records": stored}));
            }
        }
    }

    async fn queue_lines(&self, input: impl Read, producer: &Producer, queued: &AtomicU64) -> Result<()> {
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
        let (mut lines, mut line) = (BufReader::with_capacity(1 << 16, text), Vec::new());
        let (template, limit) = (self.template(), producer.max_record_bytes());
        for number in 1_u64.. {
            line.clear();
            let longest = (limit + SLACK_BYTES) as u64;
            let read =
                lines.by_ref().take(longest).read_until(b'\n', &mut line).context("cannot read the input")?;
            let too_large = || {
                let raise = format!("bailee topic configure {} max.message.bytes=BYTES", self.topic);
                anyhow!(
                    "line {number} is larger than the {limit} bytes that a record may have; split it, or run `{raise}`"
                )
            };
            if read == 0 {
                break;
            } else if read as u64 == longest {
                return Err(too_large());
            }
            let content = line.strip_suffix(b"\n").unwrap_or(&line);
            let content = content.strip_suffix(b"\r").unwrap_or(content);
            if content.is_empty() {
                continue;
            }
            match producer.enqueue(self.record(&template, content, number)?).await {
                Err(Error::RecordTooLarge { .. }) => return Err(too_large()),
                sending => drop(sending?),
            }
            queued.fetch_add(1, Ordering::Release);
        }
        Ok(())
    }

    /// What all records have in common.
    fn template(&self) -> Record {
        let with_header =
            |record: Record, (name, value): &(String, String)| record.header(name, value.clone());
        let record = self.header.iter().fold(Record::default(), with_header);
        let record = self.key.iter().fold(record, |record, key| record.key(key.clone()));
        self.at.into_iter().fold(record, Record::deliver_at)
    }

    fn record(&self, template: &Record, line: &[u8], number: u64) -> Result<Record> {
        let (mut record, mut value) = (template.clone(), Bytes::copy_from_slice(line));
        if let Some(separator) = &self.key_separator {
            let Some(at) = line.windows(separator.len()).position(|part| part == separator.as_bytes()) else {
                bail!(
                    "line {number} has no {separator:?} to end its key; add one, or leave out --key-separator"
                );
            };
            record = record.key(value.split_to(at));
            value = value.slice(separator.len()..);
        }
        Ok(self.delay.into_iter().fold(record.value(value), Record::delay))
    }
}
