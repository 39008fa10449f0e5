//! A coordinator with what its shell would give it: rows, log indexes and a clock.

use bailee_core::share::dead_letters;
use bailee_core::{APPLY_VERSION, Coordinator, Machine, ShareMachine};
use bailee_proto::{
    Answer, Call, Command, CoordinatorId, DeadRange, Deliver, Effect, Envelope, HolderId, HolderRow, Letter,
    LogId, Outcome, Refusal, Round, Stamp, WindowKey, WindowRow,
};
use prost::Message;

use crate::memory::MemoryRows;

// The first bytes of keys in the storage format.
const WINDOW_TAG: u8 = 19;
const HOLDER_TAG: u8 = 21;

#[derive(Default)]
pub struct Replica<M> {
    pub coordinator: Coordinator<M>,
    pub rows: MemoryRows,
    /// Of the last entry applied.
    pub index: u64,
    /// Both clocks of the next round.
    pub now_ms: u64,
}

impl<M: Machine + Default> Replica<M> {
    pub fn machine(&self) -> &M {
        self.coordinator.machine()
    }

    pub fn apply(&mut self, round: Round) -> Vec<Outcome> {
        self.index += 1;
        self.coordinator.apply(LogId { term: 1, index: self.index }, round, &mut self.rows).unwrap()
    }

    /// Applies a round of one command.
    pub fn submit(&mut self, command: impl Into<Command>) -> Outcome {
        self.apply(round(self.now_ms, vec![Envelope { ticket: None, command: command.into() }])).remove(0)
    }

    pub fn call<C: Call>(&mut self, command: C) -> Result<C::Answer, Refusal> {
        C::Answer::from_outcome(self.submit(command))
    }

    pub fn checkpoint(&mut self) -> Checkpoint {
        self.save();
        Checkpoint { rows: self.rows.clone(), index: self.index }
    }

    pub fn save(&mut self) {
        self.coordinator.save(&mut self.rows);
    }

    /// Takes up a checkpoint, as after a restart or as a snapshot.
    pub fn install(&mut self, checkpoint: &Checkpoint) {
        self.rows.rows = checkpoint.rows.rows.clone();
        self.index = checkpoint.index;
        self.coordinator.load(&mut self.rows).unwrap();
    }

    /// Keeps only what a checkpoint keeps.
    pub fn restart(&mut self) {
        self.save();
        self.coordinator = Coordinator::default();
        self.coordinator.load(&mut self.rows).unwrap();
    }
}

impl Replica<ShareMachine> {
    /// The window as last saved, which shows more of it than its methods do.
    pub fn saved_window(&self, key: WindowKey) -> Option<WindowRow> {
        self.saved(WINDOW_TAG, key)
    }

    pub fn saved_holder(&self, holder: HolderId) -> Option<HolderRow> {
        self.saved(HOLDER_TAG, holder)
    }

    fn saved<R: Message + Default>(&self, tag: u8, key: impl Message) -> Option<R> {
        let row = self.rows.rows.get(&[vec![tag], key.encode_to_vec()].concat())?;
        Some(R::decode(&row[..]).unwrap())
    }

    pub fn dead(&self, key: WindowKey) -> Vec<DeadRange> {
        dead_letters(&self.rows, key, 0..u64::MAX, usize::MAX).unwrap()
    }

    /// Delivers an effect as the newest letter of the group coordinator.
    pub fn post(&mut self, effect: impl Into<Effect>) {
        let letters = vec![Letter { version: self.index + 1, effect: effect.into() }];
        self.call(Deliver { from: CoordinatorId::GROUP, letters }).unwrap();
    }
}

pub struct Checkpoint {
    pub rows: MemoryRows,
    pub index: u64,
}

pub fn round(now_ms: u64, envelopes: Vec<Envelope>) -> Round {
    Round { version: APPLY_VERSION, stamp: Stamp { lock_ms: now_ms, wall_ms: now_ms }, envelopes }
}
