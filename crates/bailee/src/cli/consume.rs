//! `bailee consume`.

use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::os::fd::AsFd;
use std::time::Duration;

use anyhow::Result;
use bailee_client::{Client, Consumer, Job, Lease};
use clap::Args;
use serde_json::json;

use super::output::to_json;
use super::records::with_record;
use super::signals::Signals;
use super::{Output, escape, values};
use crate::exit::INTERRUPTED;

pub const EXAMPLES: &str = "\
Each value is printed on a line, byte for byte unless that is to a terminal. With --json, each record
is an object on a line. A record is accepted once it is written.

Examples:
  bailee consume jobs --group audit
  bailee consume jobs --group audit --count 10 --json
  bailee consume jobs --group export --idle 2s > jobs.txt";

/// Of one write, whose records are all that a stalled reader keeps from the group.
const WRITE_BYTES: usize = 4 << 10;

#[derive(Args)]
pub struct Consume {
    #[command(flatten)]
    source: Source,
    /// Print each record's key, and this, before its value
    #[arg(short = 'K', long, value_name = "TEXT", value_parser = values::separator)]
    key_separator: Option<String>,
    /// How many records to hold ahead of the output
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..=20_000))]
    prefetch: u32,
}

/// Where a command takes its records from, and until when.
#[derive(Args)]
pub struct Source {
    #[arg(value_name = "TOPIC", required = true)]
    pub topics: Vec<String>,
    /// Its members share the records. A new group starts at the earliest
    #[arg(short, long)]
    pub group: String,
    /// End after this many records
    #[arg(short = 'n', long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub count: Option<u64>,
    /// End after this long without a record, such as 2s
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    pub idle: Option<Duration>,
}

impl Consume {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let Source { topics, group, count, .. } = &self.source;
        let max_held = u64::from(self.prefetch).min(count.unwrap_or(u64::MAX)) as u32;
        let mut consumer =
            client.consumer(group, topics).name("bailee consume").max_held(max_held).join().await?;
        let Signals { first, second } = Signals::watch()?;
        // This thread may be stuck in a write.
        tokio::spawn(async move {
            second.cancelled().await;
            std::process::exit(INTERRUPTED.into());
        });
        let printed = tokio::select! {
         biased;
         () = first.cancelled() => Ok(()),
         printed = self.print_records(&mut consumer, out) => printed,
        };
        consumer.close().await?;
        printed
    }

    async fn print_records(&self, consumer: &mut Consumer, out: Output) -> Result<()> {
        // With no buffer between, so that it is known what was written.
        let mut stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        let (is_terminal, mut left) = (stdout.is_terminal(), self.source.count.unwrap_or(u64::MAX));
        let (mut text, mut leases) = (Vec::new(), Vec::new());
        while left > 0 {
            let Ok(first) =
                tokio::time::timeout(self.source.idle.unwrap_or(Duration::MAX), consumer.recv()).await
            else {
                break;
            };
            let mut next = Some(first?);
            while let Some(lease) = next {
                self.render(&lease, out, is_terminal, &mut text);
                leases.push((text.len(), lease));
                left -= 1;
                next = (left > 0 && text.len() < WRITE_BYTES).then(|| consumer.try_recv()).flatten();
            }
            let (written, result) = write_some(&mut stdout, &text);
            for (end, lease) in leases.drain(..) {
                if end <= written {
                    Lease::accept(lease)
                } else {
                    lease.put_back()
                };
            }
            result?;
            text.clear();
            // A signal is noticed only here.
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    fn render(&self, job: &Job, out: Output, is_terminal: bool, text: &mut Vec<u8>) {
        let push = |text: &mut Vec<u8>, bytes: &[u8]| {
            if is_terminal { text.extend(escape(bytes).as_bytes()) } else { text.extend(bytes) }
        };
        if out.json {
            let (topic, partition, offset) = (job.topic(), job.partition(), job.offset());
            let place = json!({"topic": topic, "partition": partition, "offset": offset, "delivery_count": job.attempt()});
            text.extend(to_json(&with_record(place, job.record())).as_bytes());
        } else {
            if let Some(separator) = &self.key_separator {
                push(text, job.key().map_or(&[], |key| key));
                text.extend(separator.as_bytes());
            }
            push(text, job.value());
        }
        text.push(b'\n');
    }
}

/// As `write_all`, but says how far it got.
fn write_some(out: &mut File, bytes: &[u8]) -> (usize, io::Result<()>) {
    let mut written = 0;
    while written < bytes.len() {
        match out.write(&bytes[written..]) {
            Ok(0) => return (written, Err(ErrorKind::WriteZero.into())),
            Ok(more) => written += more,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return (written, Err(error)),
        }
    }
    (written, Ok(()))
}
