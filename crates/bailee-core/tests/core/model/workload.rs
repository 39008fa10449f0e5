//! Random commands for a share coordinator: mostly sensible, so that records get far, and some hostile.

use bailee_proto::{
    Ack, AckRange, Acquire, Append, Budget, Command, CoordinatorId, Deliver, DropGroup, DropTopic,
    DropWindows, Effect, Expire, Fairness, GroupId, GroupRules, HolderId, Letter, OpenPartitions,
    OpenWindows, PartitionAcks, PartitionId, PartitionOffset, ReleaseHolder, ResetWindows, Session, SetRules,
    TopicId, Trim, WindowKey, Work,
};
use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};

use super::naive::Model;
use super::naive_queue::State;
use crate::commands::EARLIEST;

pub const MAX_LOCK_MS: u32 = 1000;
const MAIN_TOPIC: TopicId = TopicId { high: 0, low: 1 };
/// Sometimes dropped. Its keys end in 0xff bytes, where a range of keys is easiest to get wrong.
const SIDE_TOPIC: TopicId = TopicId { high: u64::MAX, low: u64::MAX };
const GROUPS: [GroupId; 2] = [GroupId { id: 1 }, GroupId { id: 2 }];
/// The group of each member.
const MEMBERS: [GroupId; 5] = [GROUPS[0], GROUPS[0], GROUPS[0], GROUPS[1], GROUPS[1]];

fn partitions() -> [PartitionId; 3] {
    [MAIN_TOPIC.partition(0), MAIN_TOPIC.partition(1), SIDE_TOPIC.partition(u32::MAX)]
}

pub fn windows() -> impl Iterator<Item = WindowKey> {
    GROUPS.into_iter().flat_map(|group| partitions().map(|partition| WindowKey { group, partition }))
}

#[derive(Default)]
pub struct Workload {
    pub now_ms: u64,
    /// Records are also deleted, and groups reset.
    has_operator: bool,
    /// The source of holder ids, tokens and letter versions.
    last_id: u64,
    /// The windows that groups have yet to open.
    unopened: Vec<(GroupId, TopicId)>,
    members: Vec<Member>,
}

#[derive(Default)]
struct Member {
    /// Every session that it has had, the current one last.
    sessions: Vec<Session>,
    acquisitions: u64,
    last_acks: Vec<PartitionAcks>,
}

impl Workload {
    pub fn with_operator(has_operator: bool) -> Self {
        Self { has_operator, ..Self::default() }
    }

    pub fn next(&mut self, random: &mut StdRng, model: &Model) -> Command {
        if self.members.is_empty() {
            return self.begin(random);
        }
        if random.random_ratio(1, 8) {
            self.now_ms += 100 * random.random_range(1..=3);
        }
        let member = random.random_range(0..MEMBERS.len());
        let Session { group, holder, .. } = *self.members[member].sessions.last().unwrap();
        if self.has_operator && random.random_ratio(1, 12) {
            return self.administer(random, model, group);
        }
        match random.random_range(0..400) {
            0 => self.letter([DropTopic { topic: SIDE_TOPIC }.into()]),
            1..8 => {
                self.open_session(member, |id, _| Session {
                    group,
                    holder: HolderId { id },
                    token: id,
                    restarted: id,
                });
                self.letter([ReleaseHolder { group, holder }.into()])
            }
            8..16 => self.letter([SetRules { group, rules: rules(random) }.into()]),
            16..40 if !self.unopened.is_empty() => {
                let (group, topic) = self.unopened.remove(0);
                self.letter([OpenWindows { group, rules: rules(random), topic }.into()])
            }
            16..44 => Expire {}.into(),
            44..84 => {
                let partition = *partitions().choose(random).unwrap();
                let (records, bytes) =
                    (random.random_range(0..=9), *[20, 30, 50, u32::MAX].choose(random).unwrap());
                Append { partition, records, bytes, ..Append::default() }.into()
            }
            dice => {
                match dice {
                    84..104 => {
                        self.open_session(member, |token, old| Session { token, restarted: token, ..old })
                    }
                    104..114 => self.open_session(member, |token, old| Session { token, ..old }),
                    _ => {}
                }
                self.members[member].work(random, model).into()
            }
        }
    }

    fn administer(&mut self, random: &mut StdRng, model: &Model, group: GroupId) -> Command {
        let partition = *partitions().choose(random).unwrap();
        let (topic, end) = (partition.topic, model.logs.get(&partition).map_or(0, Vec::len) as u64);
        match random.random_range(0..16) {
            0 => {
                self.unopened.extend([(group, MAIN_TOPIC), (group, SIDE_TOPIC)]);
                self.letter([DropGroup { group }.into()])
            }
            1 => {
                self.unopened.push((group, topic));
                self.letter([DropWindows { group, topic }.into()])
            }
            2..4 => {
                let starts = vec![PartitionOffset { partition, offset: random.random_range(0..=end) }];
                self.letter([ResetWindows { group, rules: rules(random), starts }.into()])
            }
            _ => {
                let before =
                    random.random_range(0..=end + 2).min(end + u64::from(random.random_ratio(1, 10)));
                Trim { partition, before, by: random.random_range(0..3) }.into()
            }
        }
    }

    fn begin(&mut self, random: &mut StdRng) -> Command {
        for group in MEMBERS {
            let id = self.new_id();
            let sessions = vec![Session { group, holder: HolderId { id }, token: id, restarted: id }];
            self.members.push(Member { sessions, ..Member::default() });
        }
        self.unopened = vec![(GROUPS[1], MAIN_TOPIC), (GROUPS[0], SIDE_TOPIC), (GROUPS[1], SIDE_TOPIC)];
        let windows = OpenWindows { group: GROUPS[0], rules: rules(random), topic: MAIN_TOPIC };
        self.letter([OpenPartitions { partitions: partitions().into() }.into(), windows.into()])
    }

    fn open_session(&mut self, member: usize, session: impl Fn(u64, Session) -> Session) {
        let id = self.new_id();
        let sessions = &mut self.members[member].sessions;
        sessions.push(session(id, *sessions.last().unwrap()));
    }

    fn letter<const N: usize>(&mut self, effects: [Effect; N]) -> Command {
        let letters = effects.map(|effect| Letter { version: self.new_id(), effect }).into();
        Deliver { from: CoordinatorId::GROUP, letters }.into()
    }

    fn new_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }
}

impl Member {
    fn work(&mut self, random: &mut StdRng, model: &Model) -> Work {
        let stale = random.random_ratio(1, 20);
        let session = *if stale { self.sessions.choose(random) } else { self.sessions.last() }.unwrap();
        let acks = match random.random_range(0..10) {
            0..4 => Vec::new(),
            4 => self.last_acks.clone(),
            _ => partitions().into_iter().filter_map(|at| acks(random, model, session, at)).collect(),
        };
        self.last_acks = if acks.is_empty() { std::mem::take(&mut self.last_acks) } else { acks.clone() };
        let acquire = (acks.is_empty() || random.random_bool(0.5)).then(|| self.acquire(random));
        Work { session, acks, acquire, ..Work::default() }
    }

    fn acquire(&mut self, random: &mut StdRng) -> Acquire {
        let number = match random.random_range(0..20) {
            0 => random.random_range(0..=self.acquisitions),
            1..4 => self.acquisitions,
            _ => self.acquisitions + 1,
        };
        self.acquisitions = self.acquisitions.max(number);
        let mut partitions = partitions().to_vec();
        partitions.shuffle(random);
        partitions.truncate(random.random_range(1..=3));
        let budget = Budget {
            records: *[0, 1, 2, 3, 5, 8, 20, u32::MAX].choose(random).unwrap(),
            bytes: *[0, 50, 100, u32::MAX, u32::MAX].choose(random).unwrap(),
            exact: random.random_bool(0.4),
            cohort_records: *[0, 1, 4, 10, u32::MAX].choose(random).unwrap(),
            fairness: random.random_bool(0.3).then(|| Fairness {
                members: random.random_range(2..5),
                least: random.random_range(0..4),
                most: random.random_range(1..12),
            }),
            metered: false,
        };
        Acquire { number, partitions, budget }
    }
}

fn rules(random: &mut StdRng) -> GroupRules {
    GroupRules {
        lock_ms: *[200, 500, MAX_LOCK_MS].choose(random).unwrap(),
        delivery_limit: random.random_range(2..=7),
        max_locks: *[3, 8, 20, 2000].choose(random).unwrap(),
        may_renew: random.random_bool(0.9),
        start: random.random_bool(0.5).then_some(EARLIEST),
        copies_dead: random.random(),
        ..GroupRules::default()
    }
}

/// Acknowledges runs of what the holder has, and now and then anything at all.
fn acks(
    random: &mut StdRng,
    model: &Model,
    session: Session,
    partition: PartitionId,
) -> Option<PartitionAcks> {
    let queue = model.queues.get(&WindowKey { group: session.group, partition });
    let records = queue.map_or(&[][..], |queue| &queue.records);
    let mut ranges = Vec::<AckRange>::new();
    let mut ack = kind(random);
    for (offset, record) in (0..).zip(records) {
        if !matches!(record.state, State::Held(hold) if hold.holder == session.holder)
            || random.random_ratio(1, 10)
        {
            continue;
        }
        if random.random_ratio(1, 5) {
            ack = kind(random);
        }
        match ranges.last_mut() {
            Some(last) if last.end == offset && last.ack == ack => last.end += 1,
            _ => ranges.push(AckRange { first: offset, end: offset + 1, ack }),
        }
    }
    if random.random_ratio(1, 5) {
        let stray = stray_range(random, records.len() as u64);
        if random.random_bool(0.7) {
            ranges.retain(|range| range.end <= stray.first || stray.end <= range.first);
        }
        ranges.insert(ranges.partition_point(|range| range.first < stray.first), stray);
    }
    (!ranges.is_empty()).then_some(PartitionAcks { partition, ranges })
}

fn stray_range(random: &mut StdRng, window_end: u64) -> AckRange {
    let first = random.random_range(0..=window_end);
    let near = AckRange { first, end: first + random.random_range(1..=4), ack: kind(random) };
    let mut extreme =
        || *[0, first, window_end, i64::MAX as u64, u64::MAX - 1, u64::MAX].choose(random).unwrap();
    let far = AckRange { first: extreme(), end: extreme(), ..near };
    *[near, near, near, near, far, far, AckRange { ack: -1, ..near }].choose(random).unwrap()
}

/// Releases are common, so that records reach poison isolation and their limit.
fn kind(random: &mut StdRng) -> i32 {
    let weights = [(Ack::Release, 12), (Ack::Accept, 4), (Ack::Renew, 3), (Ack::Reject, 1), (Ack::Gap, 1)];
    weights.choose_weighted(random, |&(_, weight)| weight).unwrap().0.into()
}
