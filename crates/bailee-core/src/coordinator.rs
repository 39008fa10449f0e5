//! What every coordinator does around its machine: keep time, and apply each command once.

use bailee_proto::{
    BatchId, Command, Done, Envelope, Garbage, LogId, Outcome, PartitionId, Position, Refusal, Round, Stamp,
    command, garbage,
};

use crate::rows::{Fault, Rows, Tag};
use crate::senders::{Senders, Turn};
use crate::table::{Cell, Persistent};

/// The meaning that this release gives to commands. A replica stops at a later one.
pub const APPLY_VERSION: u32 = 2;
/// Version 1 lacks the commands and fields of the native API, and is otherwise the same.
const OLDEST_APPLY_VERSION: u32 = 1;

/// What a command is applied with.
pub struct Context<'a> {
    pub now: Stamp,
    /// The same, but with the leader's own wall clock, which goes back when it is corrected.
    pub clocks: Stamp,
    pub position: Position,
    pub rows: &'a mut dyn Rows,
}

/// Why a command had no effect.
#[derive(Debug, thiserror::Error)]
pub enum Stop {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(transparent)]
    Fault(#[from] Fault),
}

/// The rules of one kind of coordinator.
pub trait Machine: Send {
    /// A refusal changes nothing.
    fn apply(&mut self, context: &mut Context, command: command::Kind) -> Result<Outcome, Stop>;

    /// Replaces the state in memory with what the rows hold. Says what the old state stored and the
    /// new one does not, since the commands that said so were skipped.
    fn load(&mut self, rows: &dyn Rows) -> Result<Vec<Garbage>, Fault>;

    /// Writes what changed in memory to the rows.
    fn save(&mut self, rows: &mut dyn Rows);
}

/// The replicated state of one Raft group.
pub struct Coordinator<M: ?Sized> {
    stamp: Cell<Stamp>,
    senders: Senders,
    machine: M,
}

impl<M: Default> Default for Coordinator<M> {
    fn default() -> Self {
        Self { stamp: Cell::new(Tag::Stamp), senders: Senders::default(), machine: M::default() }
    }
}

impl<M: Machine + ?Sized> Coordinator<M> {
    pub fn machine(&self) -> &M {
        &self.machine
    }

    /// The time of the latest round. Neither clock in it ever goes back.
    pub fn now(&self) -> Stamp {
        *self.stamp.get()
    }

    /// Applies the entry `id`, and returns an outcome for each of its commands.
    pub fn apply(&mut self, id: LogId, round: Round, rows: &mut dyn Rows) -> Result<Vec<Outcome>, Fault> {
        if !(OLDEST_APPLY_VERSION..=APPLY_VERSION).contains(&round.version) {
            return Err(Fault::Unknown(format!("commands of version {}", round.version)));
        }
        let now = self.stamp.get_mut();
        now.lock_ms = now.lock_ms.max(round.stamp.lock_ms);
        now.wall_ms = now.wall_ms.max(round.stamp.wall_ms);
        let (now, clocks) = (*now, Stamp { wall_ms: round.stamp.wall_ms, ..*now });
        let apply_slot = |(slot, envelope)| {
            self.apply_once(
                &mut Context { now, clocks, position: id.position(slot), rows: &mut *rows },
                envelope,
            )
        };
        (0..).zip(round.envelopes).map(apply_slot).collect()
    }

    fn apply_once(&mut self, context: &mut Context, envelope: Envelope) -> Result<Outcome, Fault> {
        let Envelope { ticket, command: Command { kind: Some(command) } } = envelope else {
            return Err(Fault::Unknown("a new kind of command".into()));
        };
        if let Some(Turn::Answered(outcome)) = ticket.map(|ticket| self.senders.turn(&ticket)) {
            if let command::Kind::Append(append) = command {
                context.discard_batch(append.partition);
            }
            return Ok(outcome);
        }
        let result = match command {
            command::Kind::Withdrawn(_) => Ok(Done {}.into()),
            command => self.machine.apply(context, command),
        };
        let outcome = match result {
            Ok(outcome) => outcome,
            Err(Stop::Refused(refusal)) => refusal.into(),
            Err(Stop::Fault(fault)) => return Err(fault),
        };
        if let Some(ticket) = ticket {
            self.senders.record(&ticket, outcome.clone());
        }
        Ok(outcome)
    }

    /// Takes up the state that the rows hold: a checkpoint's or a snapshot's.
    pub fn load(&mut self, rows: &mut dyn Rows) -> Result<(), Fault> {
        self.stamp.load(rows)?;
        self.senders.table.load(rows)?;
        for garbage in self.machine.load(rows)? {
            rows.discard(garbage);
        }
        Ok(())
    }

    /// Brings the rows up to date, so that [`Coordinator::load`] gives back this very state.
    pub fn save(&mut self, rows: &mut dyn Rows) {
        self.stamp.save(rows);
        self.senders.table.save(rows);
        self.machine.save(rows);
    }
}

impl Context<'_> {
    /// Gives up the batch that travelled with this command.
    pub(crate) fn discard_batch(&mut self, partition: PartitionId) {
        let batch = BatchId { partition, position: self.position };
        self.rows.discard(Garbage { kind: Some(garbage::Kind::Batch(batch)) });
    }
}
