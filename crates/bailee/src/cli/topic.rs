//! `bailee topic`.

use anyhow::Result;
use bailee_client::Admin;
use bailee_client::proto::resource::Kind;
use bailee_client::proto::{Partition, Topic};
use clap::Subcommand;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::output::count;
use super::records::with_record;
use super::settings::{self, Changes};
use super::{Consent, Output, values};

pub const EXAMPLES: &str = "\
Examples:
  bailee topic create jobs --partitions 6 --set max.message.bytes=4000000
  bailee topic describe jobs
  bailee topic peek jobs --offset 120 --count 5
  bailee topic configure jobs retention.ms=86400000";

#[derive(Subcommand)]
pub enum Command {
    /// Create a topic
    #[command(after_help = "Example:\n  bailee topic create jobs --partitions 6 --set retention.ms=86400000")]
    Create {
        topic: String,
        /// Any number of workers can share one [default: the cluster's num.partitions]
        #[arg(short, long, value_name = "N")]
        partitions: Option<u32>,
        /// A topic setting, by its Kafka name. May be repeated
        #[arg(long, value_name = "NAME=VALUE", value_parser = values::pair)]
        set: Vec<(String, String)>,
    },
    /// List the topics
    #[command(after_help = "Example:\n  bailee topic list --json")]
    List {
        /// [default: 1000 in a table, and all in JSON]
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
    },
    /// Show a topic's partitions, and the settings that it was given
    #[command(after_help = "Example:\n  bailee topic describe jobs")]
    Describe { topic: String },
    /// Show records without locking them
    #[command(after_help = "Example:\n  bailee topic peek jobs --partition 2 --offset 120 --count 5")]
    Peek {
        topic: String,
        /// [default: one after another]
        #[arg(short, long, value_name = "N")]
        partition: Option<u32>,
        /// Where to begin in each partition [default: its start]
        #[arg(short, long, value_name = "N")]
        offset: Option<u64>,
        /// How many records to show
        #[arg(short = 'n', long, value_name = "N", default_value_t = 10)]
        count: usize,
    },
    /// Show or change a topic's settings, or add partitions
    #[command(
        after_help = "Example:\n  bailee topic configure jobs retention.ms=86400000 --unset retention.bytes"
    )]
    Configure {
        topic: String,
        #[command(flatten)]
        changes: Changes,
        /// Add partitions up to this total. Keys then choose other partitions than before
        #[arg(short, long, value_name = "N", conflicts_with_all = ["set", "unset"])]
        partitions: Option<u32>,
    },
    /// Delete a topic with its records
    #[command(after_help = "Example:\n  bailee topic delete jobs --yes")]
    Delete {
        topic: String,
        #[command(flatten)]
        consent: Consent,
    },
}

impl Command {
    pub async fn run(self, admin: &Admin, out: Output) -> Result<()> {
        let report = |verb: &str, topic: Topic| {
            let partitions = count(topic.partition_count.into(), "partition");
            out.report(&format!("{verb} topic {}, with {partitions}.", topic.name), &row(topic))
        };
        match self {
            Self::Create { topic, partitions, set } => {
                report("Created", admin.create_topic(&topic, partitions, set.into_iter().collect()).await?)
            }
            Self::List { limit } => {
                out.list(
                    admin.topics().map_ok(row),
                    limit,
                    "There are no topics. `bailee produce` creates one.",
                )
                .await
            }
            Self::Describe { topic } => {
                let partitions: Vec<_> = admin.partitions(&topic).try_collect().await?;
                out.describe(&json!({
                    "name": topic,
                    "records": records_in(&partitions),
                    "partitions": partitions.into_iter().map(partition_row).collect::<Value>(),
                    "settings": settings::own(admin, Kind::Topic(topic.clone())).await?,
                }))
            }
            Self::Peek { topic, partition, offset, count } => {
                let partitions = match partition {
                    Some(partition) => vec![partition],
                    None => {
                        admin.partitions(&topic).map_ok(|partition| partition.index).try_collect().await?
                    }
                };
                let records = stream::iter(partitions)
                    .flat_map(|it| peek(admin, &topic, it, offset.unwrap_or(0), count));
                out.list(records.take(count).boxed(), Some(count), "There are no records there.").await
            }
            Self::Configure { topic, partitions: Some(total), .. } => {
                report("Grew", admin.add_partitions(&topic, total).await?)
            }
            Self::Configure { topic, changes, .. } => changes.apply(admin, Kind::Topic(topic), out).await,
            Self::Delete { topic, consent } => {
                if !consent.yes {
                    let records = records_in(&admin.partitions(&topic).try_collect::<Vec<_>>().await?);
                    consent.ask(&format!("Delete topic {topic} and its {}?", count(records, "record")))?;
                }
                report("Deleted", admin.delete_topic(&topic).await?)
            }
        }
    }
}

fn row(topic: Topic) -> Value {
    json!({"name": topic.name, "partitions": topic.partition_count})
}

fn records_in(partitions: &[Partition]) -> u64 {
    partitions.iter().map(|partition| partition.end_offset.saturating_sub(partition.start_offset)).sum()
}

fn partition_row(Partition { index, start_offset, end_offset, leader, replicas }: Partition) -> Value {
    json!({"partition": index, "start_offset": start_offset, "end_offset": end_offset, "leader": leader, "replicas": replicas})
}

/// To the partition's end, in pages of about `count`.
fn peek<'a>(
    admin: &'a Admin,
    topic: &'a str,
    partition: u32,
    offset: u64,
    count: usize,
) -> impl futures::Stream<Item = bailee_client::Result<Value>> + 'a {
    let pages = stream::try_unfold(offset, move |offset| async move {
        let records = admin.peek(topic, partition, offset, count.try_into().unwrap_or(u32::MAX)).await?;
        let next = records.last().map(|last| last.offset + 1);
        let row = move |record| {
            let bailee_client::proto::Record { offset, .. } = record;
            Ok(with_record(json!({"partition": partition, "offset": offset}), &record))
        };
        bailee_client::Result::<_>::Ok(next.map(|next| (stream::iter(records).map(row), next)))
    });
    pages.try_flatten()
}
