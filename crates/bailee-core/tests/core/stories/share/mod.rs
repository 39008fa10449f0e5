//! Stories of one share coordinator. They begin with group `a` on the empty topic `t`, under the
//! default rules: locks of 30 s, 5 deliveries and 2,000 locks. A record takes 10 bytes.

mod members;
mod operator;
mod words;

use std::collections::BTreeMap;

use bailee_core::ShareMachine;
use bailee_core::group::rules::DEFAULT_POLICY;
use bailee_proto::group_rules::Start;
use bailee_proto::{
    Append, DropTopic, Expire, GroupRules, LogCursor, OpenPartitions, OpenWindows, PartitionId, ReadLogs,
    ReleaseHolder, Sequence, Session, SetRules, WindowKey,
};
use goldenscript::Context;

use self::members::{Member, parse_acks};
use super::Output;
use super::text::{lines, or_refused, span};
use crate::commands::{EARLIEST, append};
use crate::invariants::check_window;
use crate::replica::Replica;

/// A member's steps take its name as their prefix, and these tags:
/// `[exact]` for the record-limit mode, `[lost]` for a grant that never reaches the home,
/// `[superseded]` for an acquisition that a later one overtook, and `[stale]` for the previous token.
#[derive(goldenscript::Command)]
pub enum Step {
    /// Opens a topic, with group `a` on it.
    Open(char),
    Drop(char),
    /// Starts another group on `t`: at the `earliest` offset, by an `age` in seconds, or at the latest.
    Subscribe(char, #[arg(key = "earliest", optional)] bool, #[arg(key = "age")] Option<u64>),
    /// Changes the rules of `a`: `lock` in seconds, `limit`, `max_locks`, `may_renew` and `copies_dead`.
    Rules(Vec<(String, u32)>),
    /// Appends a batch of each size, so many `times`.
    Append(Vec<u32>, #[arg(key = "on")] Option<char>, #[arg(key = "times")] Option<usize>),
    /// Appends a batch as an idempotent `producer`, with an `epoch` and a `sequence`.
    Produce(u32, BTreeMap<String, u32>),
    /// Reads from each offset of `t`, within `bytes` in all and `each` per offset.
    Read(Vec<u64>, BTreeMap<String, u32>),
    /// Acquires from every topic, with `bytes` and `cohort` if given.
    Acquire(u32, #[arg(optional)] BTreeMap<String, u32>),
    /// Takes `0-4=accept`, or `u/0-4=accept` on another topic, and `acquire=N` for the same command.
    Ack(#[arg(key = "acquire")] Option<u32>, Vec<(String, String)>),
    /// Acquires and releases this many times, and shows the size of each grant.
    Fail(usize),
    /// Acquires and accepts until nothing is left, but never answers a grant with this offset in it.
    CrashOn(u64),
    /// The member's session starts afresh.
    Restart,
    /// Another node takes over the member's session.
    Adopt,
    Close,
    /// What the leader knows of a waiting fetch, before it appends the `arriving` records to `t`.
    Peek(#[arg(key = "arriving", optional)] u64),
    /// Lets seconds pass, and expires locks if the machine asks for it, as a leader does.
    Wait(u64),
    State(Option<char>, #[arg(key = "on")] Option<char>),
    /// Trims `t` before an offset, as `operator`, `retention_limit` or `default_retention`.
    Trim(String, u64),
    /// Resets group `a` on `t`.
    Reset(u64),
    /// Answers every wanted seek with this offset.
    Seek(u64),
    /// The start offset and lag of a group on `t`.
    Progress(Option<char>),
    /// The batches of `t` that are still indexed.
    Batches,
    /// Shows the queue of copies of group `a`, after clearing those below a number.
    Copies(Option<u64>),
    /// Appends to topic `u` the copies of these offsets of `t`, from the queue's row of that number.
    Copy(u64, String),
}

pub struct ShareStory {
    replica: Replica<ShareMachine>,
    rules: GroupRules,
    partitions: Vec<PartitionId>,
    members: BTreeMap<String, Member>,
    starts: BTreeMap<WindowKey, u64>,
}

impl goldenscript::Runner for ShareStory {
    type Command = Step;

    fn run(&mut self, step: &Step, context: &Context) -> Output {
        let output = self.take(step, context)?;
        let garbage = self.replica.rows.garbage.drain(..).map(words::garbage);
        let output = lines([output].into_iter().filter(|text| !text.is_empty()).chain(garbage));
        self.replica.save();
        for (&key, start) in &mut self.starts {
            check_window(&self.replica, key);
            if let Some(window) = self.replica.machine().window(key) {
                assert!(std::mem::replace(start, window.start_offset()) <= *start, "the start went back");
            }
        }
        self.replica.restart();
        Ok(output)
    }
}

impl ShareStory {
    pub fn new() -> Self {
        let mut story = Self {
            replica: Replica::default(),
            rules: DEFAULT_POLICY.defaults,
            partitions: Vec::new(),
            members: BTreeMap::new(),
            starts: BTreeMap::new(),
        };
        story.open(words::partition('t'));
        story
    }

    fn take(&mut self, step: &Step, context: &Context) -> Output {
        let topic_or_t = |topic: &Option<char>| words::partition(topic.unwrap_or('t'));
        match step {
            Step::Open(topic) => self.open(words::partition(*topic)),
            Step::Drop(topic) => self.replica.post(DropTopic { topic: words::partition(*topic).topic }),
            &Step::Subscribe(group, earliest, age) => {
                let start = age.map(|seconds| Start::AgeMs(seconds * 1000)).or(earliest.then_some(EARLIEST));
                let rules = GroupRules { start, ..DEFAULT_POLICY.defaults };
                self.subscribe(group, words::partition('t'), rules);
            }
            Step::Rules(changes) => self.change_rules(changes),
            Step::Append(sizes, topic, times) => {
                let sizes = sizes.repeat(times.unwrap_or(1));
                return Ok(lines(sizes.iter().map(|&size| self.append(append(topic_or_t(topic), size)))));
            }
            Step::Produce(records, keys) => {
                let key = |name, default| keys.get(name).copied().unwrap_or(default);
                let (producer, epoch) = (key("producer", 1).into(), key("epoch", 0));
                let sequence = Some(Sequence { producer, epoch, first: keys["sequence"], checksum: None });
                return Ok(self.append(Append { sequence, ..append(words::partition('t'), *records) }));
            }
            Step::Read(offsets, keys) => return self.read(offsets, keys),
            Step::Acquire(records, keys) => {
                let acquire = self.acquisition(context, *records, keys);
                return Ok(self.work_aloud(context, Vec::new(), Some(acquire)));
            }
            Step::Ack(records, acks) => {
                let acquire = records.map(|records| self.acquisition(context, records, &BTreeMap::new()));
                return Ok(self.work_aloud(context, parse_acks(acks)?, acquire));
            }
            Step::Fail(times) => return Ok(self.fail(context, *times)),
            Step::CrashOn(poison) => return Ok(self.crash_on(context, *poison)),
            Step::Restart | Step::Adopt => {
                let session = &mut self.member(context).session;
                session.token += 1;
                if matches!(step, Step::Restart) {
                    session.restarted = session.token;
                }
            }
            Step::Close => {
                let Session { group, holder, .. } = self.session(context);
                self.replica.post(ReleaseHolder { group, holder });
            }
            Step::Peek(arriving) => return Ok(self.peek(context, *arriving)),
            Step::Trim(by, before) => return self.trim(by, *before),
            Step::Reset(offset) => self.reset(*offset),
            Step::Seek(offset) => return Ok(self.seek(*offset)),
            Step::Progress(group) => return Ok(self.progress(group.unwrap_or('a'))),
            Step::Batches => return Ok(self.batches()),
            Step::Copies(before) => return self.copies(*before),
            Step::Copy(number, offsets) => return self.copy(*number, offsets),
            Step::Wait(seconds) => self.wait(*seconds),
            Step::State(group, topic) => {
                let key =
                    WindowKey { group: words::group(group.unwrap_or('a')), partition: topic_or_t(topic) };
                return Ok(self.state(key));
            }
        }
        Ok(String::new())
    }

    fn open(&mut self, partition: PartitionId) {
        self.partitions.push(partition);
        self.replica.post(OpenPartitions { partitions: vec![partition] });
        self.subscribe('a', partition, self.rules);
    }

    fn subscribe(&mut self, group: char, partition: PartitionId, rules: GroupRules) {
        let group = words::group(group);
        self.starts.insert(WindowKey { group, partition }, 0);
        self.replica.post(OpenWindows { group, rules, topic: partition.topic });
    }

    fn change_rules(&mut self, changes: &[(String, u32)]) {
        for &(ref name, value) in changes {
            match name.as_str() {
                "lock" => self.rules.lock_ms = value * 1000,
                "limit" => self.rules.delivery_limit = value,
                "max_locks" => self.rules.max_locks = value,
                "may_renew" => self.rules.may_renew = value > 0,
                "copies_dead" => self.rules.copies_dead = value > 0,
                "backoff" => self.rules.backoff_ms = value * 1000,
                "paused" => self.rules.paused = value > 0,
                _ => panic!("no rule is named {name}"),
            }
        }
        self.replica.post(SetRules { group: words::group('a'), rules: self.rules });
    }

    fn append(&mut self, append: Append) -> String {
        or_refused(self.replica.call(append), |appended| {
            let offsets = appended.first_offset..appended.first_offset + u64::from(append.records);
            format!("appended{} {}", words::on(append.partition), span(offsets))
        })
    }

    fn read(&self, offsets: &[u64], keys: &BTreeMap<String, u32>) -> Output {
        let max_bytes = keys.get("each").copied().unwrap_or(u32::MAX);
        let cursor = |&offset| LogCursor { partition: words::partition('t'), offset, max_bytes };
        let read =
            ReadLogs { cursors: offsets.iter().map(cursor).collect(), max_bytes: keys["bytes"], wait_ms: 0 };
        Ok(lines(
            self.replica.machine().read_logs(&self.replica.rows, &read)?.slices.iter().map(words::slice),
        ))
    }

    fn wait(&mut self, seconds: u64) {
        self.replica.now_ms += seconds * 1000;
        if self.replica.machine().next_expiry_ms().is_some_and(|due| due <= self.replica.now_ms) {
            self.replica.call(Expire {}).unwrap();
        }
    }

    fn state(&self, key: WindowKey) -> String {
        let Some(window) = self.replica.machine().window(key) else { return "no window".into() };
        words::window(
            window.start_offset(),
            &self.replica.saved_window(key).unwrap(),
            &self.replica.dead(key),
        )
    }
}
