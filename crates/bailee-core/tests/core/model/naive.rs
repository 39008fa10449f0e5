//! The share coordinator's commands, on naive queues. It never forgets a holder, so a history must
//! be shorter than the minute for which the machine remembers one.

use std::collections::BTreeMap;

use bailee_proto::{
    Acquire, Command, GroupId, GroupRules, HolderId, PartitionId, Reason, Session, Trim, Trimmer, WindowKey,
    Work, command, effect,
};

use super::naive_queue::{Actor, Batch, Fetch, Hold, Queue, Record, State};

const SKIPPED: Record = Record { state: State::Accepted, count: 0, cohort: 0..0 };

#[derive(Debug, PartialEq)]
pub enum Reply {
    Done,
    Appended(u64),
    /// The start offset, and how many unfinished records each group lost.
    Trimmed(u64, Vec<(GroupId, u64)>),
    Worked {
        refused_acks: Refused,
        refused_acquires: Refused,
        grants: Vec<Granted>,
    },
}

type Refused = Vec<(PartitionId, Reason)>;

#[derive(Clone, Debug, PartialEq)]
pub struct Granted {
    pub partition: PartitionId,
    /// Each offset, with its delivery count.
    pub counts: Vec<(u64, u32)>,
    /// Their first offsets.
    pub batches: Vec<u64>,
}

#[derive(Default)]
pub struct Model {
    pub queues: BTreeMap<WindowKey, Queue>,
    pub logs: BTreeMap<PartitionId, Vec<Batch>>,
    pub starts: BTreeMap<PartitionId, usize>,
    rules: BTreeMap<GroupId, GroupRules>,
    holders: BTreeMap<HolderId, Holder>,
}

#[derive(Default)]
struct Holder {
    token: u64,
    ended: bool,
    acquisition: u64,
    grants: Vec<Granted>,
}

impl Model {
    pub fn apply(&mut self, now_ms: u64, command: &Command) -> Result<Reply, Reason> {
        match command.kind.as_ref().unwrap() {
            command::Kind::Append(append) => {
                let log = self.logs.get_mut(&append.partition).ok_or(Reason::UnknownTopicOrPartition)?;
                let first = log.len();
                log.extend((0..append.records).map(|_| Batch { first, bytes: append.bytes }));
                return if log.len() > first {
                    Ok(Reply::Appended(first as u64))
                } else {
                    Err(Reason::InvalidBatch)
                };
            }
            command::Kind::Work(work) => return self.work(now_ms, work),
            command::Kind::Trim(trim) => return self.trim(trim),
            command::Kind::Expire(_) => self.end_locks(|hold| hold.deadline_ms <= now_ms),
            command::Kind::Deliver(deliver) => {
                deliver.letters.iter().for_each(|letter| self.receive(letter.effect.kind.as_ref().unwrap()));
            }
            other => panic!("not a share coordinator's command: {other:?}"),
        }
        Ok(Reply::Done)
    }

    pub fn acquirable(&self, key: WindowKey) -> u64 {
        self.queues[&key].room(&self.rules[&key.group]).min(self.available(key)) as u64
    }

    fn available(&self, key: WindowKey) -> usize {
        let queue = &self.queues[&key];
        let new = self.logs[&key.partition].len() - queue.records.len();
        queue.offsets_where(Record::is_available).len() + new
    }

    fn receive(&mut self, effect: &effect::Kind) {
        match effect {
            effect::Kind::OpenPartitions(open) => {
                self.logs.extend(open.partitions.iter().map(|&it| (it, Vec::new())));
                self.starts.extend(open.partitions.iter().map(|&it| (it, 0)));
            }
            effect::Kind::DropTopic(drop) => {
                self.logs.retain(|partition, _| partition.topic != drop.topic);
                self.queues.retain(|key, _| key.partition.topic != drop.topic);
            }
            effect::Kind::SetRules(set) => drop(self.rules.insert(set.group, set.rules)),
            effect::Kind::OpenWindows(open) => {
                self.rules.insert(open.group, open.rules);
                for (&partition, log) in
                    self.logs.iter().filter(|(partition, _)| partition.topic == open.topic)
                {
                    let skipped =
                        if open.rules.start.is_some() { self.starts[&partition] } else { log.len() };
                    let key = WindowKey { group: open.group, partition };
                    self.queues.entry(key).or_insert(Queue { records: vec![SKIPPED; skipped] });
                }
            }
            effect::Kind::ResetWindows(reset) => {
                self.rules.insert(reset.group, reset.rules);
                for start in reset.starts.iter().filter(|start| self.logs.contains_key(&start.partition)) {
                    let records = vec![SKIPPED; self.starts[&start.partition].max(start.offset as usize)];
                    self.queues.insert(
                        WindowKey { group: reset.group, partition: start.partition },
                        Queue { records },
                    );
                }
            }
            effect::Kind::DropWindows(drop) => {
                self.queues.retain(|key, _| (key.group, key.partition.topic) != (drop.group, drop.topic));
            }
            effect::Kind::DropGroup(drop) => self.queues.retain(|key, _| key.group != drop.group),
            effect::Kind::ReleaseHolder(release) => {
                self.holders.entry(release.holder).or_default().ended = true;
                self.end_locks(|hold| hold.holder == release.holder);
            }
        }
    }

    fn trim(&mut self, trim: &Trim) -> Result<Reply, Reason> {
        let end = self.logs.get(&trim.partition).ok_or(Reason::UnknownTopicOrPartition)?.len();
        let mut before = trim.before as usize;
        if before > end {
            return Err(Reason::OffsetOutOfRange);
        }
        let mut queues: Vec<_> =
            self.queues.iter_mut().filter(|(key, _)| key.partition == trim.partition).collect();
        let is_unfinished = |record: &Record| record.is_available() || record.hold().is_some();
        for (_, queue) in queues.iter().filter(|_| trim.by() == Trimmer::DefaultRetention) {
            before = before.min(queue.records.iter().position(is_unfinished).unwrap_or(queue.records.len()));
        }
        let mut lost = Vec::new();
        for (key, Queue { records }) in &mut queues {
            let mut unfinished = before.saturating_sub(records.len());
            records.resize(records.len() + unfinished, SKIPPED);
            for record in &mut records[..before] {
                unfinished += usize::from(is_unfinished(record));
                if is_unfinished(record) || trim.by() == Trimmer::Operator {
                    *record = SKIPPED;
                }
            }
            lost.extend((unfinished > 0).then_some((key.group, unfinished as u64)));
        }
        let start = self.starts.entry(trim.partition).or_default();
        *start = before.max(*start);
        Ok(Reply::Trimmed(*start as u64, lost))
    }

    fn end_locks(&mut self, over: impl Fn(Hold) -> bool) {
        for (key, queue) in &mut self.queues {
            for record in queue.records.iter_mut().filter(|record| record.hold().is_some_and(&over)) {
                record.lose_lock(&self.rules[&key.group], None);
            }
        }
    }

    fn work(&mut self, now_ms: u64, Work { session, acks, acquire, .. }: &Work) -> Result<Reply, Reason> {
        let rules = self.rules.get(&session.group).copied().unwrap_or_default();
        let actor = Actor { holder: session.holder, now_ms, rules };
        self.admit(actor, session)?;
        let (mut refused_acks, mut refused_acquires, mut grants) = (Vec::new(), Vec::new(), Vec::new());
        for acks in acks {
            let result =
                self.queue(session, acks.partition).and_then(|(it, _)| it.acknowledge(actor, &acks.ranges));
            refused_acks.extend(result.err().map(|reason| (acks.partition, reason)));
        }
        let holder = &self.holders[&session.holder];
        if let Some(acquire) = acquire.as_ref().filter(|acquire| acquire.number >= holder.acquisition) {
            if acquire.number == holder.acquisition {
                grants = holder.grants.clone();
                grants.retain_mut(|granted| self.give_again(actor, session, granted));
            }
            if grants.is_empty() {
                (grants, refused_acquires) = self.acquire(actor, session, acquire);
            }
            let holder = Holder {
                token: session.token,
                ended: false,
                acquisition: acquire.number,
                grants: grants.clone(),
            };
            self.holders.insert(session.holder, holder);
        }
        Ok(Reply::Worked { refused_acks, refused_acquires, grants })
    }

    fn admit(&mut self, actor: Actor, session: &Session) -> Result<(), Reason> {
        let holder = self.holders.entry(session.holder).or_default();
        if holder.ended || session.token < holder.token {
            return Err(Reason::FencedSession);
        }
        if session.restarted > holder.token {
            for record in self.queues.values_mut().flat_map(|queue| &mut queue.records) {
                if let State::Held(hold) = &mut record.state {
                    hold.owed |= hold.holder == session.holder && record.count <= actor.rules.delivery_limit;
                }
            }
        }
        if session.token > holder.token {
            *holder = Holder { token: session.token, ..Holder::default() };
        }
        Ok(())
    }

    fn acquire(&mut self, actor: Actor, session: &Session, acquire: &Acquire) -> (Vec<Granted>, Refused) {
        let (mut grants, mut refused) = (Vec::new(), Vec::new());
        let windows =
            acquire.partitions.iter().map(|&partition| WindowKey { group: session.group, partition });
        let windows = windows.filter(|key| self.queues.contains_key(key));
        let backlog: usize = windows.map(|key| self.available(key).min(actor.rules.max_locks as usize)).sum();
        let share = acquire.budget.fairness.map_or(u32::MAX, |fair| {
            (backlog as u32).div_ceil(fair.members).clamp(fair.least.clamp(1, fair.most), fair.most)
        });
        let mut fetch = Fetch { budget: acquire.budget, share: share.into(), ..Fetch::default() };
        for &partition in &acquire.partitions {
            match self.queue(session, partition) {
                _ if fetch.is_full() => break,
                Err(reason) => refused.push((partition, reason)),
                Ok((queue, log)) => {
                    queue.acquire(actor, &mut fetch, log);
                    fetch.batches.clear();
                    fetch.taken.sort_unstable();
                    let counts =
                        fetch.taken.drain(..).map(|at| (at as u64, queue.records[at].count)).collect();
                    grants.extend(Granted::of(partition, counts, log));
                }
            }
        }
        (grants, refused)
    }

    /// Keeps what the holder still has of a grant that it never received, under a fresh lock.
    fn give_again(&mut self, actor: Actor, session: &Session, granted: &mut Granted) -> bool {
        let Ok((queue, log)) = self.queue(session, granted.partition) else { return false };
        granted.counts.retain(|&(offset, _)| {
            match queue.records.get_mut(offset as usize).map(|it| &mut it.state) {
                Some(State::Held(hold)) if hold.holder == actor.holder => {
                    *hold = Hold { deadline_ms: actor.deadline_ms(), owed: false, ..*hold };
                    true
                }
                _ => false,
            }
        });
        Granted::of(granted.partition, granted.counts.clone(), log).map(|rest| *granted = rest).is_some()
    }

    fn queue(&mut self, session: &Session, partition: PartitionId) -> Result<(&mut Queue, &[Batch]), Reason> {
        let log = self.logs.get(&partition).ok_or(Reason::UnknownTopicOrPartition)?;
        let queue = self.queues.get_mut(&WindowKey { group: session.group, partition });
        Ok((queue.ok_or(Reason::NotSubscribed)?, log))
    }
}

impl Granted {
    fn of(partition: PartitionId, counts: Vec<(u64, u32)>, log: &[Batch]) -> Option<Self> {
        let mut batches: Vec<_> =
            counts.iter().map(|&(offset, _)| log[offset as usize].first as u64).collect();
        batches.dedup();
        (!counts.is_empty()).then_some(Self { partition, counts, batches })
    }
}
