//! What another coordinator's outbox asks of this one. Only this creates partitions and windows.

use bailee_proto::group_rules::Start;
use bailee_proto::{
    ClearCopies, Deliver, Delivered, GroupId, GroupRules, Missed, OpenWindows, PartitionOffset, PartitionRow,
    Position, ResetWindows, Seek, TopicId, WindowKey, effect,
};

use super::window::Window;
use super::{ShareMachine, admit, copies, dead, shelf, sweep};
use crate::coordinator::Context;
use crate::rows::{Fault, Key, Tag};

impl ShareMachine {
    /// Letters are resent until the sender learns that they arrived, so older ones are skipped.
    pub(super) fn receive(&mut self, context: &mut Context, deliver: Deliver) -> Result<Delivered, Fault> {
        use effect::Kind;
        let mut skipped = Vec::new();
        for letter in deliver.letters {
            let received = self.inbox.get_or_default(deliver.from);
            if letter.version <= *received {
                continue;
            }
            *received = letter.version;
            match letter.effect.kind.ok_or_else(|| Fault::Unknown("a new kind of effect".into()))? {
                Kind::OpenPartitions(open) => {
                    for partition in open.partitions {
                        self.partitions.insert(partition, PartitionRow::default());
                    }
                }
                Kind::DropTopic(drop) => self.drop_topic(context, drop.topic),
                Kind::SetRules(set) => self.set_rules(context, set.group, set.rules),
                Kind::OpenWindows(open) => skipped.extend(self.open_windows(context, open)),
                Kind::ResetWindows(reset) => self.reset_windows(context, reset)?,
                Kind::DropWindows(drop) => self.drop_windows(context, drop.group, drop.topic)?,
                Kind::DropGroup(drop) => self.drop_group(context, drop.group)?,
                Kind::ReleaseHolder(release) => self.release_holder(context, release)?,
            }
        }
        Ok(Delivered { skipped })
    }

    /// Does nothing if the window has since been reset, or started for another time.
    pub(super) fn seek(&mut self, Seek { window: key, timestamp, offset }: Seek) {
        if let Some(window) = self.windows.get_mut(&key)
            && window.sought_timestamp.take_if(|sought| *sought == timestamp).is_some()
        {
            window.end = window.end.max(offset);
            self.watch_window(key);
        }
    }

    fn set_rules(&mut self, context: &mut Context, group: GroupId, rules: GroupRules) {
        let needs_review = self.rules.get(&group).is_some_and(|old| admit::calls_for_review(old, &rules));
        let has_changed = self.rules.get(&group) != Some(&rules);
        self.rules.insert(group, rules);
        let changed = self.windows_of(group).map(|(&key, _)| key).take_while(|_| has_changed);
        for key in changed.collect::<Vec<_>>() {
            if needs_review {
                drop(self.with_window(context, key, |window, scope| {
                    window.hasten_offers(scope);
                    window.begin_review(scope);
                }));
                // Offers may now be due sooner, which an `Expire` works out.
                self.earliest_deadline_ms = self.earliest_deadline_ms.min(context.now.lock_ms);
            }
            self.watch_window(key);
        }
        if !rules.copies_dead {
            copies::clear(&mut self.copy_queues, context.rows, ClearCopies { group, before: u64::MAX });
        }
    }

    /// This pins the start: whatever the policy, the group gets every record appended from here on.
    fn open_windows(&mut self, context: &mut Context, open: OpenWindows) -> Option<Missed> {
        let OpenWindows { group, rules, topic } = open;
        self.set_rules(context, group, rules);
        self.readers.insert((topic, group));
        let mut skipped = 0;
        for (&partition, log) in self.partitions.range(topic.partitions()) {
            let key = WindowKey { group, partition };
            if self.windows.get(&key).is_some() {
                continue;
            }
            let mut window = Window::starting_at(log.start_offset);
            match rules.start {
                Some(Start::Earliest(_)) => {}
                None => {
                    skipped += log.end_offset - log.start_offset;
                    window.end = log.end_offset;
                }
                Some(Start::AgeMs(_)) if log.start_offset == log.end_offset => {}
                Some(Start::AgeMs(age_ms)) => {
                    window.sought_timestamp = Some(context.now.wall_ms.saturating_sub(age_ms) as i64);
                }
            }
            self.watch.note(key, &window, &rules, log);
            self.windows.insert(key, window);
        }
        (skipped > 0).then_some(Missed { group, topic, records: skipped })
    }

    fn reset_windows(&mut self, context: &mut Context, reset: ResetWindows) -> Result<(), Fault> {
        let ResetWindows { group, rules, starts } = reset;
        self.set_rules(context, group, rules);
        for PartitionOffset { partition, offset } in starts {
            let (key, Ok(log)) = (WindowKey { group, partition }, self.partition(partition)) else {
                continue;
            };
            self.drop_window(context, key)?;
            let window = Window { begun: true, ..Window::starting_at(offset.max(log.start_offset)) };
            self.windows.insert(key, window);
            self.watch_window(key);
            self.readers.insert((partition.topic, group));
        }
        Ok(())
    }

    fn drop_group(&mut self, context: &mut Context, group: GroupId) -> Result<(), Fault> {
        loop {
            let Some(topic) = self.windows_of(group).next().map(|(key, _)| key.partition.topic) else {
                break;
            };
            self.drop_windows(context, group, topic)?;
        }
        self.set_rules(context, group, GroupRules::default());
        self.rules.remove(&group);
        self.copy_queues.remove(&group);
        Ok(())
    }

    fn drop_windows(&mut self, context: &mut Context, group: GroupId, topic: TopicId) -> Result<(), Fault> {
        self.readers.remove(&(topic, group));
        let keys: Vec<_> = self.windows_on(group, topic).map(|(&key, _)| key).collect();
        keys.into_iter().try_for_each(|key| self.drop_window(context, key))
    }

    fn drop_window(&mut self, context: &mut Context, key: WindowKey) -> Result<(), Fault> {
        let window = self.forget_window(key).unwrap_or_default();
        if window.aside.is_some() {
            context.rows.delete_range(shelf::prefix(key).descendants());
        }
        let redriven = window.unswept.map(|span| span.start);
        match dead::discard_before(context.rows, key, u64::MAX)?.into_iter().chain(redriven).min() {
            Some(first) => self.sweep(context, key.partition, first..u64::MAX),
            None => Ok(()),
        }
    }

    fn forget_window(&mut self, key: WindowKey) -> Option<Window> {
        self.watch.forget(key);
        self.windows.remove(&key)
    }

    fn drop_topic(&mut self, context: &mut Context, topic: TopicId) {
        self.recent.clear();
        let readers: Vec<_> = self.readers_of(topic).collect();
        let partitions: Vec<_> = self.partitions.range(topic.partitions()).map(|(&id, _)| id).collect();
        for partition in partitions {
            if self.partitions.remove(&partition).is_some_and(|log| log.end_offset > 0) {
                context.rows.discard(sweep::batches(partition, Position::default(), Some(context.position)));
            }
            readers.iter().for_each(|&group| drop(self.forget_window(WindowKey { group, partition })));
        }
        for group in readers {
            self.readers.remove(&(topic, group));
        }
        for tag in [Tag::Index, Tag::Producer, Tag::Dead, Tag::CopyMark, Tag::Shelf] {
            context.rows.delete_range(Key::new(tag).topic(topic).descendants());
        }
    }
}
