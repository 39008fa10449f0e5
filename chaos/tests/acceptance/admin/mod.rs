//! What the administrative APIs do, and their error codes.

mod cluster;
mod group_offsets;
mod groups;
mod live_settings;
mod logs;
mod settings;
mod topics;

use std::net::SocketAddr;

use anyhow::Result;
use bailee_chaos::queue::Queue;
use bailee_chaos::record::Stored;

/// A queue of four records, whose only member accepted two, released two and left.
pub fn half_done_queue(node: SocketAddr) -> Result<(Queue, Vec<Stored>)> {
    let queue = Queue::create(node, 1)?;
    let stored = queue.fill(4)?;
    let mut member = queue.join()?;
    let held = member.hold(4)?;
    member.close(&held[..2])?;
    member.leave()?;
    Ok((queue, stored))
}
