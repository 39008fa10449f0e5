//! Copying dead letters to a group's dead-letter topic, exactly once.
//!
//! A record joins its group's queue in the command that kills it, and leaves only once the topic
//! has its copy. A leader that dies in between sends the copy again, so the topic's partition
//! remembers the last one that it took of each group from each partition.

use bailee_proto::{Append, ClearCopies, CopyPlace, CopyQueueRow, CopyRow, GroupId};

use super::ShareMachine;
use crate::coordinator::Context;
use crate::rows::{Fault, Key, Rows, Tag, scan_while};
use crate::table::Table;

/// A queue stays while its group does, since its numbers must never be used again.
pub(super) type CopyQueues = Table<GroupId, CopyQueueRow>;

fn prefix(group: GroupId) -> Key {
    Key::new(Tag::Copy).number(group.id)
}

impl ShareMachine {
    pub fn groups_with_copies(&self) -> impl Iterator<Item = GroupId> {
        self.copy_queues.iter().filter(|(_, queue)| queue.first < queue.end).map(|(&group, _)| group)
    }

    /// The head of the group's queue, with each row's number.
    pub fn copies(&self, rows: &dyn Rows, group: GroupId, limit: u64) -> Result<Vec<(u64, CopyRow)>, Fault> {
        let CopyQueueRow { first, end } = self.copy_queues.get(&group).copied().unwrap_or_default();
        let mut found = Vec::new();
        scan_while(rows, prefix(group).descendants_in(first..end.min(first + limit)), |_, row| {
            found.push((first + found.len() as u64, row));
            Ok(true)
        })?;
        Ok(found)
    }
}

pub(super) fn enqueue(queues: &mut CopyQueues, rows: &mut dyn Rows, group: GroupId, row: &CopyRow) {
    let queue = queues.get_or_default(group);
    prefix(group).number(queue.end).store(rows, row);
    queue.end += 1;
}

pub(super) fn clear(
    queues: &mut CopyQueues,
    rows: &mut dyn Rows,
    ClearCopies { group, before }: ClearCopies,
) {
    let Some(queue) = queues.get_mut(&group) else { return };
    let cleared = queue.first..before.min(queue.end);
    if !cleared.is_empty() {
        queue.first = cleared.end;
        rows.delete_range(prefix(group).descendants_in(cleared));
    }
}

/// Notes the copies in the batch. If the partition has any of them, returns the last it has instead.
pub(super) fn admit(context: &mut Context, append: &Append) -> Result<Option<CopyPlace>, Fault> {
    let Some(mark) = append.copy else { return Ok(None) };
    let key =
        Key::new(Tag::CopyMark).partition(append.partition).number(mark.group.id).partition(mark.source);
    let repeated = key.load(context.rows)?.filter(|&last: &CopyPlace| last >= mark.first);
    if repeated.is_none() {
        key.store(context.rows, &mark.last);
    }
    Ok(repeated)
}
