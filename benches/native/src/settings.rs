//! The part of `Settings.java` that this driver can meet.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

use crate::payload::HEADER_BYTES;

/// The settings of which it can meet only one value.
const FIXED: [(&str, &str); 5] =
    [("keys", "0"), ("groups", "1"), ("prefill", "0"), ("replicas", "3"), ("payload", "random")];

pub struct Settings {
    pub partitions: u32,
    pub record_bytes: usize,
    pub workers: u32,
    /// Each worker holds one record, and waits for its confirmation.
    pub commit_sync: bool,
    /// Otherwise, how many each holds.
    pub max_held: u32,
    pub release_every: u32,
    pub senders: u32,
    pub rate: u32,
    pub backlog: u32,
    pub burst: u32,
    pub group: BTreeMap<String, String>,
    pub topic: BTreeMap<String, String>,
}

impl Settings {
    /// Reads `KEY=VALUE` words, of which a key's last wins.
    pub fn parse(words: &str) -> Result<Self> {
        let mut all: BTreeMap<_, _> =
            words.split_whitespace().filter_map(|word| word.split_once('=')).collect();
        let mut section = |prefix: &str| -> BTreeMap<String, String> {
            let found = all.extract_if(.., |key, _| key.starts_with(prefix));
            found.map(|(key, value)| (key[prefix.len()..].into(), value.into())).collect()
        };
        let [group, topic, ..] =
            ["group.", "topic.", "producer.", "consumer.", "rabbitmq.", "nats."].map(&mut section);
        let commit_sync = all.remove("commit.sync") == Some("true");
        let mut number = |key, default: u32| {
            all.remove(key).map_or(Ok(default), str::parse).with_context(|| format!("{key} is not a number"))
        };
        let settings = Self {
            partitions: number("partitions", 0)?,
            record_bytes: number("record.bytes", 0)? as usize,
            workers: number("workers", 0)?,
            commit_sync,
            max_held: number("native.max.held", 10_000)?,
            release_every: number("release.every", 0)?,
            senders: number("senders", 0)?,
            rate: number("rate", 0)?,
            backlog: number("backlog", 0)?,
            burst: number("burst", 0)?,
            group,
            topic,
        };
        for setting in all {
            ensure!(FIXED.contains(&setting), "the native driver cannot meet {}={}", setting.0, setting.1);
        }
        let Self { partitions, record_bytes, workers, backlog, burst, .. } = settings;
        ensure!(
            partitions > 0 && workers > 0 && record_bytes >= HEADER_BYTES && (1..=backlog).contains(&burst),
            "a round needs partitions, workers, record.bytes of at least 16, and burst between 1 and backlog"
        );
        Ok(settings)
    }
}
