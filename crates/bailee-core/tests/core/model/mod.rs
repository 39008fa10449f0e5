//! Random histories of the share machine, held against two things that share no code with it:
//! a [`naive`] model with a value per offset, and a [`ledger`] of what the members were told.

mod batches;
mod compare;
mod ledger;
pub mod naive;
mod naive_queue;
pub mod workload;

use bailee_core::ShareMachine;
use bailee_proto::{
    Ack, AckRange, Acquire, Answer, BatchId, Budget, Command, Expire, HolderId, LogId, PartitionAcks,
    Session, WindowKey, Work, Worked, command,
};
use rand::Rng;

use self::batches::{check_garbage, check_index};
use self::compare::{compare_window, reply, submit_with_forecast};
use self::ledger::Ledger;
use self::naive::Model;
use self::workload::Workload;
use crate::invariants::check_window;
use crate::replica::Replica;
use crate::seeds::for_each_seed;

const STEPS: usize = 200;

#[test]
fn the_share_machine_agrees_with_a_naive_model() {
    for_each_seed(250, |random| {
        let (mut replica, mut model) = (Replica::<ShareMachine>::default(), Model::default());
        let mut workload = Workload::with_operator(random.random());
        let (mut appended, mut laggard) = (Vec::new(), Replica::<ShareMachine>::default());
        for step in 0..STEPS {
            let command = workload.next(random, &model);
            replica.now_ms = workload.now_ms;
            let expected = model.apply(workload.now_ms, &command);
            let outcome = submit_with_forecast(&mut replica, &command);
            assert_eq!(reply(outcome), expected, "{command:?}");
            if let (Some(command::Kind::Append(append)), Ok(_)) = (command.kind, expected) {
                let position = LogId { term: 1, index: replica.index }.position(0);
                appended.push(BatchId { partition: append.partition, position });
            }
            replica.save();
            if step == 0 {
                laggard.install(&replica.checkpoint());
            }
            check_index(&replica, &model);
            for key in workload::windows() {
                check_window(&replica, key);
                compare_window(&replica, &model, key);
            }
        }
        check_garbage(&replica, &appended);
        laggard.install(&replica.checkpoint());
        check_garbage(&laggard, &appended);
    });
}

#[test]
fn the_promises_hold() {
    for_each_seed(150, |random| {
        let (mut replica, mut ledger) = (Replica::<ShareMachine>::default(), Ledger::default());
        // Here the model only helps the workload to aim.
        let (mut workload, mut model) = (Workload::default(), Model::default());
        for _ in 0..STEPS {
            let command = workload.next(random, &model);
            replica.now_ms = workload.now_ms;
            model.apply(workload.now_ms, &command).ok();
            ledger.observe(workload.now_ms, &command, &replica.submit(command.clone()));
        }
        for (sweeper, key) in (1_000_000..).zip(workload::windows()) {
            accept_what_is_left(&mut replica, &mut ledger, key, HolderId { id: sweeper });
            ledger.check_nothing_vanished(key, &replica.dead(key));
        }
    });
}

/// Lets every lock expire, and then has a new member accept all that it can get.
fn accept_what_is_left(
    replica: &mut Replica<ShareMachine>,
    ledger: &mut Ledger,
    key: WindowKey,
    holder: HolderId,
) {
    replica.now_ms += u64::from(workload::MAX_LOCK_MS);
    replica.call(Expire {}).unwrap();
    let session = Session { group: key.group, holder, token: 1, restarted: 1 };
    let mut ranges = Vec::new();
    for number in 0.. {
        let budget = Budget { records: u32::MAX, bytes: u32::MAX, ..Budget::default() };
        let acquire = Some(Acquire { number, partitions: vec![key.partition], budget });
        let command = Command::from(Work {
            verdicts: Vec::new(),
            recall: None,
            session,
            acks: vec![PartitionAcks { partition: key.partition, ranges }],
            acquire,
        });
        let outcome = replica.submit(command.clone());
        ledger.observe(replica.now_ms, &command, &outcome);
        let Some(grant) = Worked::from_outcome(outcome).unwrap().grants.pop() else { break };
        ranges = grant
            .ranges
            .iter()
            .map(|it| AckRange { first: it.first, end: it.end, ack: Ack::Accept.into() })
            .collect();
    }
}
