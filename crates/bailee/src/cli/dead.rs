//! `bailee dead`.

use anyhow::Result;
use bailee_client::Admin;
use bailee_client::proto::selection::{Ranges, Scope};
use bailee_client::proto::{DeadLetterCause, DeadLetterRange};
use clap::{Args, Subcommand};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::output::{count, print, with_progress};
use super::records::{self, with_record};
use super::values::{self, Narrowing, RecordId};
use super::{Consent, Output};

pub const EXAMPLES: &str = "\
Examples:
  bailee dead list mailers
  bailee dead show mailers emails/0/17
  bailee dead redrive mailers
  bailee dead discard mailers emails/0/17 emails/2/40";

/// How many `show` shows when none is named.
const SAMPLE: usize = 10;

#[derive(Subcommand)]
pub enum Command {
    /// List a group's dead letters, with their causes and reasons
    #[command(after_help = "Example:\n  bailee dead list mailers --topic emails --json")]
    List {
        group: String,
        #[command(flatten)]
        narrowing: Narrowing,
        /// [default: 1000 in a table, and all in JSON]
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
    },
    /// Show dead letters with their keys, headers and values
    #[command(after_help = "Example:\n  bailee dead show mailers emails/0/17")]
    Show {
        group: String,
        /// As `dead list` names them [default: the first ten]
        #[arg(value_name = "RECORD", value_parser = values::record_id)]
        records: Vec<RecordId>,
    },
    /// Return dead letters to their group, with a fresh count
    #[command(
        after_help = "Examples:\n  bailee dead redrive mailers\n  bailee dead redrive mailers emails/0/17"
    )]
    Redrive(Choice),
    /// Forget dead letters for good
    #[command(after_help = "Example:\n  bailee dead discard mailers --topic emails --yes")]
    Discard {
        #[command(flatten)]
        choice: Choice,
        #[command(flatten)]
        consent: Consent,
    },
}

#[derive(Args)]
pub struct Choice {
    group: String,
    /// As `dead list` names them [default: all]
    #[arg(value_name = "RECORD", value_parser = values::record_id, conflicts_with = "topic")]
    records: Vec<RecordId>,
    #[command(flatten)]
    narrowing: Narrowing,
}

impl Command {
    pub async fn run(self, admin: &Admin, out: Output) -> Result<()> {
        let report = |verb: &str, group: &str, records| {
            let sentence = format!("{verb} {}.", count(records, "dead letter"));
            out.report(&sentence, &json!({"group": group, "records": records}))
        };
        match self {
            Self::List { group, narrowing, limit } => {
                let rows = |dead: DeadLetterRange| {
                    stream::iter(RecordId::each_of(dead.records.clone()))
                        .map(move |id| Ok(row(&id, &dead, out)))
                };
                let rows = admin.dead_letters(&group, narrowing.scope()).map_ok(rows).try_flatten();
                out.list(rows, limit, "There are no dead letters.").await
            }
            Self::Show { group, records } => show(admin, &group, records, out).await,
            Self::Redrive(choice) => {
                let records =
                    with_progress("Redriving", admin.redrive(&choice.group, choice.scope())).await?;
                report("Redrove", &choice.group, records)
            }
            Self::Discard { choice, consent } => {
                admin.group(&choice.group).await?;
                consent.ask(&match choice.records.len() as u64 {
                    0 => format!(
                        "Discard every dead letter of group {}, {}?",
                        choice.group,
                        choice.narrowing.in_words()
                    ),
                    named => format!("Discard {} of group {}?", count(named, "dead letter"), choice.group),
                })?;
                let records =
                    with_progress("Discarding", admin.discard(&choice.group, choice.scope())).await?;
                report("Discarded", &choice.group, records)
            }
        }
    }
}

impl Choice {
    fn scope(&self) -> Scope {
        let ranges: Vec<_> = self.records.iter().cloned().map(RecordId::into_range).collect();
        if ranges.is_empty() { self.narrowing.scope() } else { Scope::Ranges(Ranges { ranges }) }
    }
}

async fn show(admin: &Admin, group: &str, mut ids: Vec<RecordId>, out: Output) -> Result<()> {
    if ids.is_empty() {
        let first: Vec<_> = admin.dead_letters(group, Scope::All(true)).take(SAMPLE).try_collect().await?;
        ids.extend(first.into_iter().flat_map(|dead| RecordId::each_of(dead.records)).take(SAMPLE));
    }
    let mut letters = Vec::new();
    for id in ids {
        let found = admin.dead_letter(group, &id.topic, id.partition, id.offset).await?;
        letters.push(with_record(
            row(&id, &found.dead_letter.unwrap_or_default(), out),
            &found.record.unwrap_or_default(),
        ));
    }
    if out.json || letters.is_empty() {
        return out.list(stream::iter(letters).map(Ok), None, "There are no dead letters.").await;
    }
    for (place, letter) in letters.iter().enumerate() {
        if place > 0 {
            print("")?;
        }
        out.describe(letter)?;
    }
    Ok(())
}

fn row(id: &RecordId, dead: &DeadLetterRange, out: Output) -> Value {
    let cause = match dead.cause() {
        DeadLetterCause::Rejected => "rejected",
        DeadLetterCause::Exhausted => "exhausted",
        DeadLetterCause::Unreadable => "unreadable",
        DeadLetterCause::Unspecified => "unknown",
    };
    let mut row = json!({
        "record": id.to_string(),
        "cause": cause,
        "delivery_count": dead.delivery_count,
        "died": dead.death_time.and_then(|time| records::time(time.seconds * 1000 + i64::from(time.nanos / 1_000_000))),
        "reason": Some(&dead.reason).filter(|reason| !reason.is_empty()),
    });
    if out.json {
        (row["topic"], row["partition"], row["offset"]) =
            (json!(id.topic), json!(id.partition), json!(id.offset));
    }
    row
}
