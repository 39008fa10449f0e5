//! Puts the machine's answers and state in the model's terms.

use bailee_core::ShareMachine;
use bailee_core::share::Arrivals;
use bailee_proto::{
    Answer, Command, Outcome, PartitionRefusal, Reason, Stamp, WindowKey, Work, Worked, command, outcome,
};

use super::naive::{self, Model, Reply};
use super::naive_queue::{Hold, State};
use crate::replica::Replica;

/// Checks what the leader would have foreseen of a lone acquisition against what it then yields.
pub fn submit_with_forecast(replica: &mut Replica<ShareMachine>, command: &Command) -> Outcome {
    let Some(command::Kind::Work(Work { session, acks, acquire: Some(acquire), .. })) = &command.kind else {
        return replica.submit(command.clone());
    };
    let owed = |replica: &Replica<ShareMachine>| replica.machine().owes_answer(session, acquire);
    let acquirable = |replica: &Replica<ShareMachine>| {
        let records = replica.machine().acquirable(session.group, &Arrivals::default(), Stamp::default());
        acquire.partitions.iter().any(|partition| records.contains_key(partition))
    };
    let holder_before = replica.saved_holder(session.holder);
    let (was_owed, was_acquirable) = (owed(replica), acquirable(replica));
    let outcome = replica.submit(command.clone());
    if !acks.is_empty() || acquire.budget.records == 0 {
        return outcome;
    }
    let yielded = Worked::from_outcome(outcome.clone())
        .map_or(true, |worked| !worked.grants.is_empty() || !worked.refused_acquires.is_empty());
    if yielded {
        assert!(was_owed || was_acquirable, "a waiting fetch would have slept: {command:?}");
        return outcome;
    }
    let holder = holder_before.unwrap_or_default();
    let superseded = holder.token == session.token && acquire.number < holder.last_grant_number;
    let tidied = holder.token != session.token
        || (acquire.number == holder.last_grant_number && !holder.last_grant.is_empty());
    assert!(!was_acquirable || superseded, "nothing was acquirable after all: {command:?}");
    assert!(!was_owed || tidied, "nothing was owed after all: {command:?}");
    assert!(!owed(replica), "the leader would propose it for ever: {command:?}");
    outcome
}

pub fn reply(outcome: Outcome) -> Result<Reply, Reason> {
    let reasons =
        |refused: &[PartitionRefusal]| refused.iter().map(|it| (it.partition, it.refusal.reason())).collect();
    Ok(match outcome.kind.unwrap() {
        outcome::Kind::Refusal(refusal) => return Err(refusal.reason()),
        outcome::Kind::Appended(appended) => Reply::Appended(appended.first_offset),
        outcome::Kind::Worked(worked) => {
            let grants = worked.grants.iter().map(|grant| naive::Granted {
                partition: grant.partition,
                counts: (grant.ranges.iter())
                    .flat_map(|range| range.offsets().map(|offset| (offset, range.delivery_count)))
                    .collect(),
                batches: grant.batches.iter().map(|batch| batch.first_offset).collect(),
            });
            Reply::Worked {
                refused_acks: reasons(&worked.refused_acks),
                refused_acquires: reasons(&worked.refused_acquires),
                grants: grants.collect(),
            }
        }
        outcome::Kind::Trimmed(it) => {
            Reply::Trimmed(it.start_offset, it.unfinished.iter().map(|it| (it.group, it.records)).collect())
        }
        _ => Reply::Done,
    })
}

pub fn compare_window(replica: &Replica<ShareMachine>, model: &Model, key: WindowKey) {
    let (row, queue) = (replica.saved_window(key), model.queues.get(&key));
    assert_eq!(row.is_some(), queue.is_some());
    let Some((row, queue)) = row.zip(queue) else { return };

    // The machine forgets the count of an accepted record.
    let mut actual = vec![(State::Accepted, 0); row.end as usize];
    for range in &row.ready {
        let state = State::Available { released_by: range.ready.released_by };
        range
            .offsets
            .offsets()
            .for_each(|at| actual[at as usize] = (state, range.ready.history.delivery_count));
    }
    for (range, offset) in row.locked.iter().flat_map(|it| it.offsets.offsets().map(move |at| (it, at))) {
        let (lock, owed) = (range.lock, row.owed.iter().any(|owed| owed.offsets().contains(&offset)));
        let hold = Hold { holder: lock.holder, deadline_ms: lock.deadline_ms, doubled: lock.doubled, owed };
        actual[offset as usize] = (State::Held(hold), lock.history.delivery_count);
    }
    for dead in replica.dead(key) {
        dead.offsets
            .offsets()
            .for_each(|at| actual[at as usize] = (State::Dead(dead.cause()), dead.delivery_count));
    }
    let expected =
        queue.records.iter().map(|it| (it.state, if it.state == State::Accepted { 0 } else { it.count }));
    assert_eq!(actual, expected.collect::<Vec<_>>(), "{key:?}");

    let acquirable = replica
        .machine()
        .acquirable(key.group, &Arrivals::default(), Stamp::default())
        .get(&key.partition)
        .copied();
    assert_eq!(acquirable, Some(model.acquirable(key)).filter(|&records| records > 0));
}
