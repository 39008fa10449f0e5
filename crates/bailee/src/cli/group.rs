//! `bailee group`.

use anyhow::Result;
use bailee_client::Admin;
use bailee_client::proto::reset_group_request::To;
use bailee_client::proto::resource::Kind;
use bailee_client::proto::selection::Scope;
use bailee_client::proto::{Group, InFlightRange, Member, PartitionProgress};
use clap::Subcommand;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::output::{count, milliseconds, with_progress};
use super::settings::{self, Changes};
use super::values::{self, Narrowing, RecordId};
use super::{Consent, Output};

pub const EXAMPLES: &str = "\
Examples:
  bailee group describe mailers
  bailee group configure mailers share.delivery.count.limit=10 bailee.retry.backoff.ms=1000
  bailee group pause mailers
  bailee group reset mailers --to earliest";

/// How many locked records `describe` shows.
const SAMPLE: usize = 20;
/// How many groups' lags are read at once.
const CONCURRENCY: usize = 32;

#[derive(Subcommand)]
pub enum Command {
    /// List the groups, with their lags
    #[command(after_help = "Example:\n  bailee group list --json")]
    List {
        /// [default: 1000 in a table, and all in JSON]
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
    },
    /// Show a group's lag, oldest waiting record, members and first locked records
    #[command(after_help = "Example:\n  bailee group describe mailers")]
    Describe { group: String },
    /// List the locked records, with their holders, ages and counts
    #[command(after_help = "Example:\n  bailee group in-flight mailers --topic emails")]
    InFlight {
        group: String,
        #[command(flatten)]
        narrowing: Narrowing,
        /// [default: 1000 in a table, and all in JSON]
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
    },
    /// Show or change the settings of a group, which need not exist yet
    #[command(after_help = "Example:\n  bailee group configure mailers share.record.lock.duration.ms=60000")]
    Configure {
        group: String,
        #[command(flatten)]
        changes: Changes,
    },
    /// Stop delivering to a group. Its workers finish what they have
    #[command(after_help = "Example:\n  bailee group pause mailers")]
    Pause { group: String },
    /// Deliver to a paused group again
    #[command(after_help = "Example:\n  bailee group resume mailers")]
    Resume { group: String },
    /// Drop the records that wait for a group, even while its workers run
    #[command(
        after_help = "Locked records, dead letters and other groups are spared.\n\nExample:\n  bailee group purge mailers --topic emails"
    )]
    Purge {
        group: String,
        #[command(flatten)]
        narrowing: Narrowing,
        #[command(flatten)]
        consent: Consent,
    },
    /// Move a group that has no members, forgetting its counts and dead letters
    #[command(after_help = "Example:\n  bailee group reset mailers --to 2027-01-31T09:00:00Z")]
    Reset {
        group: String,
        /// earliest, latest, a time or an offset
        #[arg(long, value_name = "WHERE", value_parser = target)]
        to: To,
        #[command(flatten)]
        narrowing: Narrowing,
        #[command(flatten)]
        consent: Consent,
    },
    /// Delete a group that has no members, with its dead letters
    #[command(after_help = "Example:\n  bailee group delete mailers --yes")]
    Delete {
        group: String,
        #[command(flatten)]
        consent: Consent,
    },
}

impl Command {
    pub async fn run(self, admin: &Admin, out: Output) -> Result<()> {
        match self {
            Self::List { limit } => {
                let rows = admin.groups().map_ok(|group| listing(admin, group)).try_buffered(CONCURRENCY);
                out.list(rows.boxed(), limit, "There are no groups. A worker creates its own by joining it.")
                    .await
            }
            Self::Describe { group } => out.describe(&describe(admin, &group).await?),
            Self::InFlight { group, narrowing, limit } => {
                out.list(in_flight(admin, &group, narrowing.scope()), limit, "No record is locked.").await
            }
            Self::Configure { group, changes } => changes.apply(admin, Kind::Group(group), out).await,
            Self::Pause { group } => set_paused(admin, &group, true, out).await,
            Self::Resume { group } => set_paused(admin, &group, false, out).await,
            Self::Purge { group, narrowing, consent } => {
                admin.group(&group).await?;
                consent.ask(&format!(
                    "Drop the records that wait for group {group}, {}?",
                    narrowing.in_words()
                ))?;
                let records = with_progress("Purging", admin.purge(&group, narrowing.scope())).await?;
                out.report(
                    &format!("Purged {}.", count(records, "record")),
                    &json!({"group": group, "records": records}),
                )
            }
            Self::Reset { group, to, narrowing, consent } => {
                admin.group(&group).await?;
                let scope = narrowing.in_words();
                consent.ask(&format!(
                    "Move group {group} {scope}, and forget its counts and dead letters there?"
                ))?;
                let partitions = admin.reset(&group, narrowing.scope(), to).await?;
                let sentence = format!("Reset group {group} on {}.", count(partitions.into(), "partition"));
                out.report(&sentence, &json!({"group": group, "partitions": partitions}))
            }
            Self::Delete { group, consent } => {
                admin.group(&group).await?;
                consent.ask(&format!("Delete group {group}, with its progress and dead letters?"))?;
                admin.delete_group(&group).await?;
                out.report(&format!("Deleted group {group}."), &json!({"group": group}))
            }
        }
    }
}

fn target(text: &str) -> Result<To, String> {
    match text.to_lowercase().as_str() {
        "earliest" => Ok(To::Earliest(())),
        "latest" => Ok(To::Latest(())),
        _ => (text.parse().map(To::Offset).or_else(|_| values::time(text).map(|time| To::Time(time.into()))))
            .map_err(|_| "give earliest, latest, an offset, or a time such as 2027-01-31T09:00:00Z".into()),
    }
}

async fn set_paused(admin: &Admin, group: &str, paused: bool, out: Output) -> Result<()> {
    // Settings may come before their group, so a mistyped name would go unnoticed.
    admin.group(group).await?;
    let setting = [("bailee.paused".to_owned(), paused.to_string())];
    admin.configure(Kind::Group(group.into()), setting.into(), Vec::new()).await?;
    let sentence = format!("{} group {group}.", if paused { "Paused" } else { "Resumed" });
    out.report(&sentence, &json!({"group": group, "paused": paused}))
}

async fn listing(admin: &Admin, group: Group) -> bailee_client::Result<Value> {
    let progress = match admin.progress(&group.name).try_collect::<Vec<_>>().await {
        Err(bailee_client::Error::NotFound(_)) => Vec::new(),
        progress => progress?,
    };
    let members = group.member_count;
    Ok(extended(summary(group, &progress), json!({"members": members})))
}

fn summary(Group { name, topics, paused, .. }: Group, progress: &[PartitionProgress]) -> Value {
    let ages = progress.iter().filter_map(|it| milliseconds(it.oldest_waiting?.age));
    json!({
        "name": name,
        "topics": topics,
        "paused": paused,
        "lag": progress.iter().map(|it| it.lag).sum::<u64>(),
        "in_flight": progress.iter().map(|it| it.in_flight).sum::<u64>(),
        "oldest_waiting_ms": ages.max(),
    })
}

async fn describe(admin: &Admin, name: &str) -> Result<Value> {
    let group = admin.group(name).await?;
    let member = |Member { id, client_id, host, .. }| json!({"id": id, "client": client_id, "host": host});
    let (progress, members, locked): (Vec<_>, Vec<_>, Vec<_>) = tokio::try_join!(
        admin.progress(name).try_collect(),
        admin.members(name).map_ok(member).try_collect(),
        in_flight(admin, name, Scope::All(true)).take(SAMPLE).try_collect(),
    )?;
    let partition = |it: &PartitionProgress| {
        json!({
            "topic": it.topic,
            "partition": it.partition,
            "start_offset": it.start_offset,
            "lag": it.lag,
            "in_flight": it.in_flight,
            "held_back": it.held_back,
            "oldest_waiting_offset": it.oldest_waiting.map(|waiting| waiting.offset),
            "oldest_waiting_ms": it.oldest_waiting.and_then(|waiting| milliseconds(waiting.age)),
        })
    };
    let details = json!({
        "partitions": progress.iter().map(partition).collect::<Value>(),
        "members": members,
        "first_in_flight": locked,
        "settings": settings::own(admin, Kind::Group(name.into())).await?,
    });
    Ok(extended(summary(group, &progress), details))
}

fn extended(mut object: Value, mut more: Value) -> Value {
    if let (Some(object), Some(more)) = (object.as_object_mut(), more.as_object_mut()) {
        object.append(more);
    }
    object
}

pub fn in_flight(
    admin: &Admin,
    group: &str,
    scope: Scope,
) -> BoxStream<'static, bailee_client::Result<Value>> {
    let rows = |InFlightRange { records, holder, delivery_count, age, expires_in }| {
        stream::iter(RecordId::each_of(records)).map(move |record| {
            Ok(json!({
                "record": record.to_string(),
                "holder": holder,
                "delivery_count": delivery_count,
                "age_ms": milliseconds(age),
                "expires_in_ms": milliseconds(expires_in),
            }))
        })
    };
    admin.in_flight(group, scope).map_ok(rows).try_flatten().boxed()
}
