//! The rules of Bailee, as state machines: equal histories give equal states and equal outcomes.
//!
//! A [`Coordinator`] applies the rounds of one Raft log to a [`Machine`]. There are two machines.
//! [`GroupMachine`] keeps the catalogue and the groups' membership. [`ShareMachine`] keeps, for its
//! partitions, the offsets of the records and every group's locks on them.
//!
//! Nothing here reads a clock, does I/O or knows Kafka's protocol. Time arrives in each round's
//! stamp, and what is too large for memory goes through the [`Rows`] trait. A machine never reads
//! another's state; the group coordinator reaches the others through its outbox.

mod coordinator;
pub mod group;
mod rows;
mod senders;
pub mod share;
mod table;

pub use coordinator::{APPLY_VERSION, Context, Coordinator, Machine, Stop};
pub use group::GroupMachine;
pub use rows::{Fault, Rows, Visitor};
pub use share::ShareMachine;
