//! One broker's side of a script: its topic, its group and its members' connections.

use std::net::SocketAddr;

use anyhow::{Context, Result};
use bailee_chaos::queue::{DELIVERY_LIMIT, LOCK_CAP, LOCK_DURATION, LONG_LOCK, OFFSET_RESET, Queue};
use bailee_chaos::record::Delivery;
use bailee_chaos::wait::eventually;
use bailee_chaos::wire::groups::progress_request;
use bailee_chaos::wire::log::delete_records_request;
use bailee_chaos::wire::{Ack, Connection, Member, batch};
use bytes::Bytes;

use super::answer::{Answer, Outcome};
use super::step::{Epoch, Plan, Share, Step};
use super::wire::{Address, exchange};

/// No more than the lowest lock cap.
const MAX_CLOSES: usize = 100;

/// All records are alike, so that byte limits fall at the same offsets on both sides.
pub fn batch_of(records: i64) -> Bytes {
    batch::plain(&vec!["a value of thirty-two characters"; records as usize])
}

pub struct Side {
    queue: Queue,
    admin: Connection,
    members: Vec<Member>,
    /// Its open session keeps Kafka from unloading the partitions between the script's sessions.
    anchor: Member,
    /// The anchor's records on an extra partition, which the script never touches.
    spares: Vec<Delivery>,
}

impl Side {
    /// A new topic and group called `name`, whose members have joined and have no sessions yet.
    pub fn prepare(node: SocketAddr, name: &str, plan: &Plan) -> Result<Self> {
        let mut admin = Connection::open(node)?;
        // Kafka applies changes later but in order, so the settings are in force once the topic is.
        admin.set_group(
            name,
            &[
                (OFFSET_RESET, "earliest"),
                (LOCK_DURATION, LONG_LOCK),
                (DELIVERY_LIMIT, &plan.delivery_limit.to_string()),
                (LOCK_CAP, &plan.lock_cap.to_string()),
                ("share.renew.acknowledge.enable", &plan.may_renew.to_string()),
            ],
        )?;
        let queue =
            Queue { node, topic: admin.create_topic(name, plan.partitions + 1)?, group: name.to_owned() };
        for partition in 0..=plan.partitions {
            let records = if partition == plan.partitions { MAX_CLOSES } else { 1 };
            eventually(|| admin.produce(&queue.topic, partition, batch_of(records as i64)))?;
        }

        // Kafka answers a fetch that cannot wait with nothing until it has loaded the partition.
        let mut anchor = queue.join()?;
        let held = anchor.hold(MAX_CLOSES + plan.partitions as usize)?;
        let (spares, firsts): (Vec<_>, Vec<_>) =
            held.into_iter().partition(|delivery| delivery.record.partition == plan.partitions);
        anchor.acknowledge(&firsts, Ack::Accept)?;

        let members = (0..plan.members).map(|_| queue.join()).collect::<Result<_>>()?;
        Ok(Self { queue, admin, members, anchor, spares })
    }

    pub fn perform(&mut self, step: &Step) -> Result<Answer> {
        let Queue { topic, group, .. } = &self.queue;
        let only = |partition, outcome| Answer { error: 0, partitions: [(partition, outcome)].into() };
        match *step {
            Step::Share(ref share) => self.share(share),
            Step::Produce { partition, records } => {
                let offset = self.admin.produce(topic, partition, batch_of(records))?;
                Ok(only(partition, Outcome { offset, ..Outcome::default() }))
            }
            Step::DeleteRecords { partition, before } => {
                let response = self.admin.call(2, &delete_records_request(topic, partition, before))?;
                let result = &response.topics[0].partitions[0];
                let (error, offset) = (result.error_code, result.low_watermark);
                Ok(only(partition, Outcome { error, offset, ..Outcome::default() }))
            }
            Step::DescribeOffsets => {
                let group = self.admin.call(1, &progress_request(&[group]))?.groups.remove(0);
                let partitions = group.topics.iter().flat_map(|topic| &topic.partitions);
                let partitions =
                    partitions.filter(|it| it.partition_index < topic.partitions - 1).map(|found| {
                        let (error, offset, lag) = (found.error_code, found.start_offset, found.lag);
                        (found.partition_index, Outcome { error, offset, lag, ..Outcome::default() })
                    });
                Ok(Answer { error: group.error_code, partitions: partitions.collect() })
            }
        }
    }

    fn share(&mut self, share: &Share) -> Result<Answer> {
        let member = &mut self.members[share.member];
        let epoch = share.epoch.number(member.session_epoch);
        let address =
            Address { group: &self.queue.group, member: &member.id, topic: self.queue.topic.id, epoch };
        let answer = exchange(&mut member.connection, &address, share)?;
        if answer.error == 0 {
            member.session_epoch = epoch + 1;
            if share.epoch == Epoch::Close {
                self.await_releases()?;
            }
        }
        Ok(answer)
    }

    /// Kafka answers a close before it has stored the releases, but stores a group's changes in order.
    fn await_releases(&mut self) -> Result<()> {
        let spare = self.spares.pop().context("the script closes too many sessions")?;
        self.anchor.acknowledge(&[spare], Ack::Accept)
    }
}
