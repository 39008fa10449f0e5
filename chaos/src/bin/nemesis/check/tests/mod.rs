//! Every rule, on planted histories that break it and on their nearest innocent neighbours.

mod features;
mod script;

use self::script::*;
use super::Promise::*;
use crate::faults::Kind;
use crate::history::Verdict::*;
use crate::history::{Call, Delivery, Fact, Outcome, SECOND};

fn start() -> Script {
    Script::new()
}

fn finished() -> Script {
    let mut script = start();
    script.finish("a", 1);
    script
}

fn stored(first_offset: i64) -> Outcome {
    Outcome::Stored { first_offset }
}

#[test]
fn a_confirmed_value_must_be_stored() {
    finished().breaks(&[]);
    finished().produce("lost", stored(1)).breaks(&[Durable]);
    finished().produce("lost", unknown()).breaks(&[]);
    finished().produce("lost", Outcome::GaveUp).breaks(&[]);
}

#[test]
fn a_value_is_stored_once_where_it_was_confirmed() {
    // Each has a further record, which nobody finished.
    finished().produce("late", unknown()).stores(&["job", "late"]).breaks(&[Drains]);
    finished().produce("late", failed()).stores(&["job", "late"]).breaks(&[StoredOnce, Drains]);
    finished().produce("moved", stored(7)).stores(&["job", "moved"]).breaks(&[StoredOnce, Drains]);
    finished().stores(&["job", "phantom"]).breaks(&[StoredOnce, Drains]);
    finished().stores(&["job", "job"]).breaks(&[StoredOnce, Drains]);
}

#[test]
fn a_worker_gets_the_stored_value() {
    let other = Outcome::Delivered(vec![Delivery { value: "other".into(), ..delivery(1) }]);
    start().slow_call("a", Call::Fetch, 0, other).ack("a", Accept).breaks(&[StoredOnce]);
    finished().slow_call("a", Call::Fetch, 0, Outcome::Garbled("no record".into())).breaks(&[StoredOnce]);
}

#[test]
fn replicas_must_agree() {
    let mut script = finished();
    script.end.replicas.get_mut(&2).unwrap()[0].insert(0, "jab".into());
    script.breaks(&[ReplicasAgree]);
}

#[test]
fn a_lock_holds_until_it_expires_or_its_holder_lets_go() {
    start().fetch("a", 1).wait(LOCK - SECOND).finish("b", 2).breaks(&[Exclusive]);
    start().fetch("a", 1).wait(LOCK).finish("b", 2).breaks(&[]);
    start().fetch("a", 1).finish("a", 2).breaks(&[]);
    start().fetch("a", 1).add(Fact::Ended { actor: "a".into() }).finish("b", 2).breaks(&[]);
    start().fetch("a", 1).try_ack("a", Release, unknown()).finish("b", 2).breaks(&[]);
    start().fetch("a", 1).try_ack("a", Release, failed()).finish("b", 2).breaks(&[Exclusive]);
    let stock = Fact::Received { actor: "java".into(), delivery: delivery(2) };
    start().fetch("a", 1).add(stock).ack("a", Accept).breaks(&[Exclusive]);
}

#[test]
fn only_a_release_of_unknown_outcome_can_end_a_later_lock() {
    start().fetch("a", 1).ack("a", Release).fetch("a", 2).finish("b", 3).breaks(&[Exclusive]);
    start().fetch("a", 1).try_ack("a", Release, unknown()).fetch("a", 2).finish("b", 3).breaks(&[]);
}

#[test]
fn a_confirmed_renewal_extends_a_lock() {
    for (outcome, broken) in [(Outcome::Acknowledged, &[Exclusive][..]), (unknown(), &[])] {
        let mut script = start();
        script.fetch("a", 1).wait(LOCK - SECOND).try_ack("a", Renew, outcome);
        script.wait(2 * SECOND).finish("b", 2).breaks(broken);
    }
}

#[test]
fn counts_rise_and_stay_within_the_limit() {
    start().fetch("a", 1).ack("a", Release).finish("b", 3).breaks(&[]);
    start().fetch("a", 1).ack("a", Release).finish("b", 1).breaks(&[Counted]);
    start().fetch("a", 2).finish("a", 1).breaks(&[Counted]);
    start().finish("a", 0).breaks(&[Counted]);
    start().finish("a", LIMIT + 1).breaks(&[]);
    start().finish("a", LIMIT + 2).breaks(&[Counted]);
    start().fetch("a", 2).ack("a", Reject).dies(1, REJECTED).breaks(&[Counted]);
}

#[test]
fn a_confirmed_acceptance_is_final() {
    finished().wait(LOCK).finish("b", 2).breaks(&[Final]);
    finished().dies(LIMIT, EXHAUSTED).breaks(&[Final]);
    start().fetch("a", 1).try_ack("a", Accept, unknown()).wait(LOCK).finish("b", 2).breaks(&[]);
}

#[test]
fn a_finished_record_was_accepted_or_has_one_true_dead_letter() {
    start().breaks(&[NothingVanishes]);
    start().fetch("a", 1).try_ack("a", Accept, unknown()).breaks(&[]);
    start().fetch("a", 1).try_ack("a", Accept, failed()).breaks(&[NothingVanishes]);
    start().fetch("a", 1).ack("a", Reject).breaks(&[NothingVanishes]);
    start().fetch("a", 1).ack("a", Reject).dies(1, REJECTED).breaks(&[]);
    start().fetch("a", 1).ack("a", Reject).dies(1, REJECTED).dies(1, REJECTED).breaks(&[NothingVanishes]);
    start().dies(LIMIT, EXHAUSTED).breaks(&[]);
    start().dies(LIMIT - 1, EXHAUSTED).breaks(&[NothingVanishes]);
    start().dies(1, REJECTED).breaks(&[NothingVanishes]);
    let mut script = start();
    script.dies(LIMIT, EXHAUSTED).end.letters[0].last.value = "other".into();
    script.breaks(&[NothingVanishes]);
}

#[test]
fn the_cluster_gets_well_and_the_queue_drains() {
    finished().add(Fact::Stuck { nodes: vec![2] }).breaks(&[Drains]);
    finished().breaks_unobserved(&[Drains]);
    let mut unfinished = start();
    unfinished.end.starts = vec![0];
    unfinished.breaks(&[Drains]);
    let mut unreadable = finished();
    unreadable.end.errors.push("node 3".into());
    unreadable.breaks(&[Drains]);
}

#[test]
fn clients_of_survivors_do_not_notice_a_lone_kill() {
    finished().fault(Kind::Kill).produce("x", unknown()).breaks(&[QuietFailover]);
    finished().fault(Kind::Kill).heal(Kind::Kill).produce("x", unknown()).breaks(&[]);
    finished().fault(Kind::Pause).fault(Kind::Kill).produce("x", unknown()).breaks(&[]);
    finished().fault(Kind::Kill).fault(Kind::Pause).produce("x", unknown()).breaks(&[]);
    finished().fault(Kind::Kill).slow_call("a", Call::Fetch, SECOND, Outcome::GaveUp).breaks(&[]);
    finished()
        .fault(Kind::Kill)
        .slow_call("a", Call::Fetch, 9 * SECOND, Outcome::GaveUp)
        .breaks(&[QuietFailover]);
}

#[test]
fn a_kill_is_not_lone_if_another_node_finds_old_damage() {
    let exit = Fact::Exited { node: 1, clean: false, last_words: "is damaged".into() };
    // No fault has damaged node 1 here, so its exit is what is wrong.
    finished().add(exit).fault(Kind::Kill).produce("x", unknown()).breaks(&[StaysUp]);
}

#[test]
fn a_planned_restart_redelivers_nothing() {
    start().fetch("a", 1).fault(Kind::Restart).finish("a", 2).breaks(&[QuietFailover]);
    start().fetch("a", 1).fault(Kind::Restart).ack("a", Release).finish("b", 2).breaks(&[]);
    start().fetch("a", 1).fault(Kind::Restart).wait(LOCK).finish("b", 2).breaks(&[]);
    start().fetch("a", 1).fault(Kind::Kill).finish("a", 2).breaks(&[]);
    start().fault(Kind::Restart).slow_call("a", Call::Fetch, 0, Outcome::GaveUp).finish("a", 2).breaks(&[]);
}

#[test]
fn a_node_ends_only_for_a_cause() {
    finished().exit(false, "error").breaks(&[StaysUp]);
    finished().add(Fact::Panicked { node: 2, message: "overflow".into() }).breaks(&[StaysUp]);
    finished().fault(Kind::Restart).exit(true, "stopping").breaks(&[]);
    finished().fault(Kind::Restart).exit(false, "error").breaks(&[StaysUp]);
    finished().fault(Kind::FullDisk).exit(false, "no space").breaks(&[]);
    finished().fault(Kind::FullDisk).heal(Kind::FullDisk).exit(false, "no space").breaks(&[StaysUp]);
}

#[test]
fn a_node_reports_only_real_damage() {
    finished().fault(Kind::FlipBits).heal(Kind::FlipBits).exit(false, "is damaged").breaks(&[]);
    finished()
        .fault(Kind::FlipBits)
        .add(Fact::Emptied { node: 2 })
        .exit(false, "is damaged")
        .breaks(&[StaysUp]);
    finished().fault(Kind::SyncError).exit(false, "is damaged").breaks(&[StaysUp]);
}
