//! What another coordinator's outbox asks of this one. Only this creates partitions and windows.

use bailee_proto::{Deliver, OpenWindows, PartitionRow, TopicId, WindowKey, effect};

use super::window::Window;
use super::{ShareMachine, partition_garbage};
use crate::coordinator::Context;
use crate::rows::{Fault, Key, Tag};

impl ShareMachine {
    /// Letters are resent until the sender learns that they arrived, so older ones are skipped.
    pub(super) fn receive(&mut self, context: &mut Context, deliver: Deliver) -> Result<(), Fault> {
        for letter in deliver.letters {
            let received = self.inbox.get_or_default(deliver.from);
            if letter.version <= *received {
                continue;
            }
            *received = letter.version;
            match letter.effect.kind.ok_or_else(|| Fault::Unknown("a new kind of effect".into()))? {
                effect::Kind::OpenPartitions(open) => {
                    for partition in open.partitions {
                        self.partitions.insert(partition, PartitionRow::default());
                    }
                }
                effect::Kind::DropTopic(drop) => self.drop_topic(context, drop.topic),
                effect::Kind::SetRules(set) => self.rules.insert(set.group, set.rules),
                effect::Kind::OpenWindows(open) => self.open_windows(open),
                effect::Kind::ReleaseHolder(release) => {
                    self.release_holder(context, release.group, release.holder)
                }
            }
        }
        Ok(())
    }

    /// This pins `latest`: the group gets every record appended from here on.
    fn open_windows(&mut self, OpenWindows { group, rules, topic }: OpenWindows) {
        self.rules.insert(group, rules);
        for (&partition, row) in self.partitions.range(topic.partitions()) {
            let start = if rules.start_at_earliest { 0 } else { row.end_offset };
            self.windows.insert(WindowKey { group, partition }, Window::starting_at(start));
        }
    }

    fn drop_topic(&mut self, context: &mut Context, topic: TopicId) {
        for (&partition, _) in self.partitions.range(topic.partitions()) {
            context.rows.discard(partition_garbage(partition));
        }
        self.partitions.remove_where(|partition, _| partition.topic == topic);
        self.windows.remove_where(|key, _| key.partition.topic == topic);
        self.locking.retain(|key| key.partition.topic != topic);
        for tag in [Tag::Index, Tag::Producer, Tag::Dead] {
            context.rows.delete_range(Key::new(tag).topic(topic).descendants());
        }
    }
}
