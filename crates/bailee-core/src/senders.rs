//! Ordered, exactly-once forwarding.
//!
//! A node cannot tell whether a command it sent to a failed leader was committed, so it sends it
//! again. Only a sender's next number is applied. A repeat gets the first outcome, which is kept
//! until the sender's floor passes it; the sender bounds how many that can be.

use bailee_proto::{Outcome, Reason, ReplicaId, SenderRow, Ticket};

use crate::rows::Tag;
use crate::table::Table;

pub(crate) struct Senders {
    pub table: Table<ReplicaId, SenderRow>,
}

pub(crate) enum Turn {
    Next,
    /// Do not apply the command, and answer with this.
    Answered(Outcome),
}

impl Default for Senders {
    fn default() -> Self {
        Self { table: Table::new(Tag::Sender) }
    }
}

impl Senders {
    pub fn turn(&self, ticket: &Ticket) -> Turn {
        let out_of_turn = || Reason::OutOfTurn.because("a forwarded command is out of turn").into();
        let (floor, outcomes) = match self.table.get(&ticket.sender) {
            Some(sender) if sender.run > ticket.run => return Turn::Answered(out_of_turn()),
            Some(sender) if sender.run == ticket.run => (sender.floor, &sender.outcomes[..]),
            _ => (0, &[][..]),
        };
        match ticket.number.checked_sub(floor) {
            Some(place) if place == outcomes.len() as u64 => Turn::Next,
            place => {
                let kept = place.and_then(|place| outcomes.get(place as usize));
                Turn::Answered(kept.cloned().unwrap_or_else(out_of_turn))
            }
        }
    }

    /// Keeps the outcome of a command whose turn it was.
    pub fn record(&mut self, ticket: &Ticket, outcome: Outcome) {
        let sender = self.table.get_or_default(ticket.sender);
        if sender.run != ticket.run {
            *sender = SenderRow { run: ticket.run, ..SenderRow::default() };
        }
        let floor = ticket.floor.clamp(sender.floor, ticket.number);
        sender.outcomes.drain(..(floor - sender.floor) as usize);
        sender.floor = floor;
        sender.outcomes.push(outcome);
    }
}
