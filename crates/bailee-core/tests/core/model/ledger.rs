//! The design's promises, checked only against what was asked and answered.

use std::collections::{BTreeMap, BTreeSet};

use bailee_proto::{
    Ack, Command, DeadRange, GroupId, GroupRules, HolderId, Outcome, PartitionId, WindowKey, Work, Worked,
    command, effect, outcome,
};

#[derive(Default)]
pub struct Ledger {
    ends: BTreeMap<PartitionId, u64>,
    starts: BTreeMap<WindowKey, u64>,
    records: BTreeMap<(WindowKey, u64), Entry>,
    /// The highest delivery limit that each group has had.
    limits: BTreeMap<GroupId, u32>,
}

/// What the members know of a record.
#[derive(Default)]
struct Entry {
    count: u32,
    /// Who believes that it has the record, and until when.
    claim: Option<(HolderId, u64)>,
    /// The holder, token and number of the acquisition that last delivered it.
    acquisition: (HolderId, u64, u64),
    accepted: bool,
}

impl Ledger {
    pub fn observe(&mut self, now_ms: u64, command: &Command, outcome: &Outcome) {
        match (command.kind.as_ref().unwrap(), outcome.kind.as_ref().unwrap()) {
            (command::Kind::Append(append), outcome::Kind::Appended(appended)) => {
                let end = self.ends.get_mut(&append.partition).unwrap();
                assert_eq!(appended.first_offset, *end);
                *end += u64::from(append.records);
            }
            (command::Kind::Work(work), outcome::Kind::Worked(worked)) => {
                self.note_acks(now_ms, work, worked);
                self.note_grants(now_ms, work, worked);
            }
            (command::Kind::Deliver(deliver), _) => {
                deliver
                    .letters
                    .iter()
                    .for_each(|letter| self.note_effect(letter.effect.kind.as_ref().unwrap()));
            }
            _ => {}
        }
    }

    /// Once all work is done, each record is either accepted or dead, and a dead one has its count.
    pub fn check_nothing_vanished(&self, key: WindowKey, dead: &[DeadRange]) {
        let Some(&start) = self.starts.get(&key) else { return };
        for offset in start..self.ends[&key.partition] {
            let entry = self.records.get(&(key, offset)).expect("vanished: never delivered");
            let death = dead.iter().find(|dead| dead.offsets.offsets().contains(&offset));
            assert_ne!(entry.accepted, death.is_some(), "vanished, or both accepted and dead: {offset}");
            assert!(death.is_none_or(|dead| dead.delivery_count == entry.count), "miscounted: {offset}");
        }
    }

    fn note_effect(&mut self, effect: &effect::Kind) {
        match effect {
            effect::Kind::OpenPartitions(open) => self.ends.extend(open.partitions.iter().map(|&it| (it, 0))),
            effect::Kind::DropTopic(drop) => {
                self.ends.retain(|partition, _| partition.topic != drop.topic);
                self.starts.retain(|key, _| key.partition.topic != drop.topic);
            }
            effect::Kind::SetRules(set) => self.note_rules(set.group, set.rules),
            effect::Kind::OpenWindows(open) => {
                self.note_rules(open.group, open.rules);
                for (&partition, &end) in self.ends.range(open.topic.partitions()) {
                    let start = if open.rules.start.is_some() { 0 } else { end };
                    self.starts.insert(WindowKey { group: open.group, partition }, start);
                }
            }
            effect::Kind::ReleaseHolder(release) => {
                for entry in self.records.values_mut() {
                    entry.claim.take_if(|(holder, _)| *holder == release.holder);
                }
            }
            other => panic!("an operator may break the promises: {other:?}"),
        }
    }

    fn note_rules(&mut self, group: GroupId, rules: GroupRules) {
        let limit = self.limits.entry(group).or_default();
        *limit = rules.delivery_limit.max(*limit);
    }

    fn note_acks(&mut self, now_ms: u64, work: &Work, worked: &Worked) {
        let refused: BTreeSet<_> = worked.refused_acks.iter().map(|refusal| refusal.partition).collect();
        for acks in work.acks.iter().filter(|acks| !refused.contains(&acks.partition)) {
            let key = WindowKey { group: work.session.group, partition: acks.partition };
            for range in &acks.ranges {
                for (_, entry) in self.records.range_mut((key, range.first)..(key, range.end)) {
                    entry.accepted |= range.ack() == Ack::Accept;
                    let own = entry.claim.take_if(|(holder, _)| *holder == work.session.holder);
                    if own.is_some() && range.ack() == Ack::Renew {
                        entry.claim = Some((work.session.holder, now_ms + u64::from(worked.lock_ms)));
                    }
                }
            }
        }
    }

    fn note_grants(&mut self, now_ms: u64, Work { session, acquire, .. }: &Work, worked: &Worked) {
        for (grant, range) in
            worked.grants.iter().flat_map(|it| it.ranges.iter().map(move |range| (it, range)))
        {
            let key = WindowKey { group: session.group, partition: grant.partition };
            let acquisition = (session.holder, session.token, acquire.as_ref().unwrap().number);
            for offset in range.offsets() {
                assert!(offset >= self.starts[&key], "before the group's start: {offset}");
                assert!(grant.batches.iter().any(|it| it.offsets().contains(&offset)), "no batch: {offset}");
                let entry = self.records.entry((key, offset)).or_default();
                assert!(!entry.accepted, "not final: {offset}");
                let claimed =
                    entry.claim.is_some_and(|(other, until)| other != session.holder && now_ms < until);
                assert!(!claimed, "not exclusive: {offset}");

                let replayed = entry.acquisition == acquisition && range.delivery_count == entry.count;
                assert!(replayed || range.delivery_count == entry.count + 1, "not counted: {offset}");
                let attempts = self.limits[&key.group] + u32::from(entry.acquisition.0 == session.holder);
                assert!(range.delivery_count <= attempts, "beyond the limit: {offset}");
                let claim = Some((session.holder, now_ms + u64::from(worked.lock_ms)));
                *entry = Entry { count: range.delivery_count, claim, acquisition, accepted: false };
            }
        }
    }
}
