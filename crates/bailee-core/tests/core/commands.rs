//! Short ways to write the commands that many tests need.

use bailee_proto::group_rules::Start;
use bailee_proto::{Append, Done, Heartbeat, PartitionId, Subscription};

pub const BYTES_PER_RECORD: u32 = 10;
pub const EARLIEST: Start = Start::Earliest(Done {});

pub fn append(partition: PartitionId, records: u32) -> Append {
    Append { partition, records, bytes: records.saturating_mul(BYTES_PER_RECORD), ..Append::default() }
}

pub fn heartbeat(group: &str, member: &str, epoch: i32, topics: Option<Vec<String>>) -> Heartbeat {
    let subscription = topics.map(|topics| Subscription { topics });
    Heartbeat { group: group.into(), member: member.into(), epoch, subscription, ..Heartbeat::default() }
}
