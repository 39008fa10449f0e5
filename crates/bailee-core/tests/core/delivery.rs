//! How commands reach a machine exactly once: tickets from nodes, and letters from coordinators.

use bailee_core::share::batch_of_row;
use bailee_core::{APPLY_VERSION, Fault, ShareMachine};
use bailee_proto::{
    Answer, Appended, BatchId, BatchSpan, Command, CoordinatorId, Deliver, DropTopic, Effect, Envelope,
    Garbage, Letter, LogId, OpenPartitions, PartitionId, Reason, Round, Stamp, Ticket, TopicId, garbage,
};

use crate::commands::append;
use crate::replica::{Replica, round};

const TOPIC: TopicId = TopicId { high: 0, low: 1 };
const PARTITION: PartitionId = PartitionId { topic: TOPIC, index: 0 };

fn open() -> Effect {
    OpenPartitions { partitions: vec![PARTITION] }.into()
}

fn with_partition() -> Replica<ShareMachine> {
    let mut replica = Replica::default();
    replica.post(open());
    replica
}

fn ticket(number: u64) -> Ticket {
    Ticket { sender: 1.into(), run: 1, number, floor: 0 }
}

/// Forwards an append of one record for each ticket, in one round, and returns their offsets.
fn forward<const N: usize>(
    replica: &mut Replica<ShareMachine>,
    tickets: [Ticket; N],
) -> Vec<Result<u64, Reason>> {
    let envelope = |ticket| Envelope { ticket: Some(ticket), command: append(PARTITION, 1).into() };
    let answers =
        replica.apply(round(0, tickets.map(envelope).into())).into_iter().map(Appended::from_outcome);
    answers.map(|answer| answer.map(|it| it.first_offset).map_err(|refusal| refusal.reason())).collect()
}

fn deliver(replica: &mut Replica<ShareMachine>, from: u32, letters: &[(u64, Effect)]) {
    let letters = letters.iter().cloned().map(|(version, effect)| Letter { version, effect }).collect();
    replica.call(Deliver { from: CoordinatorId { id: from }, letters }).unwrap();
}

fn batch(index: u64, slot: u32) -> BatchId {
    BatchId { partition: PARTITION, position: LogId { term: 1, index }.position(slot) }
}

#[test]
fn only_the_next_ticket_is_applied() {
    let offsets = forward(&mut with_partition(), [1, 0, 2, 1, 2].map(ticket));
    assert_eq!(offsets, [Err(Reason::OutOfTurn), Ok(0), Err(Reason::OutOfTurn), Ok(1), Ok(2)]);
}

#[test]
fn a_repeated_ticket_gets_its_first_outcome_even_after_a_restart() {
    let mut replica = with_partition();
    assert_eq!(forward(&mut replica, [0, 1, 0].map(ticket)), [Ok(0), Ok(1), Ok(0)]);
    replica.restart();
    assert_eq!(forward(&mut replica, [1, 0, 2].map(ticket)), [Ok(1), Ok(0), Ok(2)]);
}

#[test]
fn a_refused_command_uses_its_ticket_and_stays_refused() {
    let mut replica = Replica::default();
    assert_eq!(forward(&mut replica, [ticket(0)]), [Err(Reason::UnknownTopicOrPartition)]);
    replica.post(open());
    assert_eq!(forward(&mut replica, [0, 1].map(ticket)), [Err(Reason::UnknownTopicOrPartition), Ok(0)]);
}

#[test]
fn senders_count_apart() {
    let other = Ticket { sender: 2.into(), ..ticket(0) };
    assert_eq!(forward(&mut with_partition(), [ticket(0), other, ticket(1)]), [Ok(0), Ok(1), Ok(2)]);
}

#[test]
fn a_new_run_counts_from_zero_and_ends_the_old_one() {
    let new = |number| Ticket { run: 2, ..ticket(number) };
    let offsets = forward(&mut with_partition(), [ticket(0), new(1), new(0), ticket(1), ticket(0), new(1)]);
    let out_of_turn = Err(Reason::OutOfTurn);
    assert_eq!(offsets, [Ok(0), out_of_turn, Ok(1), out_of_turn, out_of_turn, Ok(2)]);
}

#[test]
fn outcomes_below_the_floor_are_dropped_and_never_applied_again() {
    let mut replica = with_partition();
    forward(&mut replica, [ticket(0), ticket(1), Ticket { floor: 1, ..ticket(2) }, ticket(3)]);
    assert_eq!(forward(&mut replica, [0, 1, 4].map(ticket)), [Err(Reason::OutOfTurn), Ok(1), Ok(4)]);
}

#[test]
fn a_floor_cannot_pass_its_own_ticket() {
    let tickets = [Ticket { floor: u64::MAX, ..ticket(0) }, ticket(0), ticket(u64::MAX)];
    assert_eq!(forward(&mut with_partition(), tickets), [Ok(0), Ok(0), Err(Reason::OutOfTurn)]);
}

#[test]
fn every_batch_is_either_indexed_or_garbage() {
    let mut replica = with_partition();
    forward(&mut replica, [0, 0, 5, 1].map(ticket));
    replica.save();
    let indexed = replica.rows.rows.iter().filter_map(|(key, value)| batch_of_row(key, value).unwrap());
    assert_eq!(indexed.collect::<Vec<_>>(), [batch(2, 0), batch(2, 3)]);
    let skipped = [batch(2, 1), batch(2, 2)].map(|id| Garbage { kind: Some(garbage::Kind::Batch(id)) });
    assert_eq!(replica.rows.garbage, skipped);
}

#[test]
fn a_resent_letter_is_skipped_and_the_new_ones_behind_it_are_not() {
    let mut replica = Replica::default();
    deliver(&mut replica, 0, &[(3, open())]);
    replica.call(append(PARTITION, 5)).unwrap();
    replica.restart();
    deliver(&mut replica, 0, &[(3, open())]);
    assert_eq!(replica.machine().end_offset(PARTITION), Ok(5));
    deliver(&mut replica, 0, &[(3, open()), (7, DropTopic { topic: TOPIC }.into())]);
    deliver(&mut replica, 0, &[(3, open())]);
    assert!(replica.machine().end_offset(PARTITION).is_err());
}

#[test]
fn each_outbox_has_its_own_versions() {
    let mut replica = Replica::default();
    deliver(&mut replica, 0, &[(9, open())]);
    deliver(&mut replica, 2, &[(1, DropTopic { topic: TOPIC }.into())]);
    assert!(replica.machine().end_offset(PARTITION).is_err());
}

#[test]
fn a_snapshot_that_skips_a_deletion_still_frees_the_batches() {
    let (mut leader, mut laggard) = (with_partition(), with_partition());
    leader.post(DropTopic { topic: TOPIC });
    laggard.install(&leader.checkpoint());
    let all = BatchSpan { partition: PARTITION, ..BatchSpan::default() };
    assert_eq!(laggard.rows.garbage, [Garbage { kind: Some(garbage::Kind::Span(all)) }]);
}

#[test]
fn neither_clock_goes_back() {
    let mut replica = with_partition();
    for (lock_ms, wall_ms) in [(5, 100), (7, 90), (6, 95)] {
        replica.apply(Round { stamp: Stamp { lock_ms, wall_ms }, ..round(0, Vec::new()) });
        replica.restart();
    }
    assert_eq!(replica.coordinator.now(), Stamp { lock_ms: 7, wall_ms: 100 });
}

#[test]
fn a_log_of_version_1_still_applies() {
    let Replica { mut coordinator, mut rows, .. } = with_partition();
    let old = Round { version: 1, ..round(9000, Vec::new()) };
    coordinator.apply(LogId { term: 1, index: 2 }, old, &mut rows).unwrap();
    assert_eq!(coordinator.now().lock_ms, 9000);
}

#[test]
fn a_replica_stops_at_what_it_does_not_understand() {
    let new_version = Round { version: APPLY_VERSION + 1, ..round(0, Vec::new()) };
    let new_command = round(0, vec![Envelope { ticket: None, command: Command { kind: None } }]);
    let letters = vec![Letter { version: 9, effect: Effect { kind: None } }];
    let command = Deliver { from: CoordinatorId::GROUP, letters }.into();
    for round in [new_version, new_command, round(0, vec![Envelope { ticket: None, command }])] {
        let Replica { mut coordinator, mut rows, .. } = with_partition();
        let result = coordinator.apply(LogId { term: 1, index: 2 }, round, &mut rows);
        assert!(matches!(result, Err(Fault::Unknown(_))), "{result:?}");
    }
}
