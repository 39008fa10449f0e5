//! Ties each command to its answer, so that callers never match on [`Outcome`].

use std::fmt;

use crate::*;

/// A command whose success is an `Answer`.
pub trait Call: Into<Command> {
    type Answer: Answer;
}

/// One of the successful kinds of [`Outcome`].
pub trait Answer: Into<Outcome> + Sized {
    fn from_outcome(outcome: Outcome) -> Result<Self, Refusal>;
}

/// Converts each `$kind` into the variant of the same name in `$wrapper`'s `oneof kind`.
macro_rules! wrap {
    ($wrapper:ident in $module:ident: $($kind:ident),+) => {$(
        impl From<$kind> for $wrapper {
            fn from(inner: $kind) -> Self {
                Self { kind: Some($module::Kind::$kind(inner)) }
            }
        }
    )+};
}

macro_rules! calls {
    ($($command:ident -> $answer:ident),+ $(,)?) => {$(
        wrap!(Command in command: $command);
        impl Call for $command {
            type Answer = $answer;
        }
    )+};
}

macro_rules! answers {
    ($($answer:ident),+) => {$(
        wrap!(Outcome in outcome: $answer);
        impl Answer for $answer {
            fn from_outcome(outcome: Outcome) -> Result<Self, Refusal> {
                match outcome.kind {
                    Some(outcome::Kind::$answer(answer)) => Ok(answer),
                    Some(outcome::Kind::Refusal(refusal)) => Err(refusal),
                    other => Err(Reason::Internal.because(format!("unexpected outcome {other:?}"))),
                }
            }
        }
    )+};
}

calls! {
    Append -> Appended,
    Work -> Worked,
    Expire -> Done,
    Deliver -> Delivered,
    Trim -> Trimmed,
    Seek -> Done,
    ClearCopies -> Done,
    Admit -> Done,
    SettleDead -> DeadSettled,
    Judge -> Worked,
    Purge -> Purged,
    Withdrawn -> Done,
    Configure -> Done,
    RegisterNode -> Done,
    BuryNode -> Done,
    CreateTopic -> Posted,
    DeleteTopic -> Posted,
    AlterGroup -> Posted,
    NewProducer -> ProducerId,
    Heartbeat -> Standing,
    Evict -> Done,
    OpenSession -> SessionOpened,
    EndSession -> Posted,
    ClearOutbox -> Done,
    ChangeSession -> Done,
    AddPartitions -> Posted,
    AlterTopic -> Posted,
    AlterCluster -> Posted,
    DeleteGroup -> Posted,
    ResetOffsets -> Posted,
    DeleteOffsets -> Posted,
}
answers!(Done, Appended, Worked, Posted, ProducerId, Standing, SessionOpened, LogSlices, ReadPoint);
answers!(Delivered, Trimmed, GroupProgress, Holders, DeadSettled, DeadRanges, Permits);
answers!(Purged, HeldRanges, Replication);
wrap!(Outcome in outcome: Refusal);
wrap!(Effect in effect: OpenPartitions, DropTopic, SetRules, OpenWindows, ReleaseHolder);
wrap!(Effect in effect: ResetWindows, DropWindows, DropGroup);
wrap!(Question in question: Submit, Wait, CancelWait, Heartbeat, Vanished, ReadIndex, ReadLogs);
wrap!(Question in question: Locate, ReadProgress, ReadHolders, ReadDead, TakePermits, ReturnPermits);
wrap!(Question in question: ReadHeld, ReadReplication);
wrap!(Frame in frame: Greeting, Pulse, Request, Response);

impl<A: Answer> From<Result<A, Refusal>> for Outcome {
    fn from(result: Result<A, Refusal>) -> Self {
        result.map_or_else(Into::into, Into::into)
    }
}

impl Reason {
    /// A refusal for this reason, with words for the person who meets it.
    pub fn because(self, message: impl Into<String>) -> Refusal {
        Refusal { reason: self.into(), message: message.into() }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Refusal {}

impl fmt::Display for Proposal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a round with {} batches", self.batches.len())
    }
}

impl From<RegisterNode> for NodeRow {
    fn from(register: RegisterNode) -> Self {
        let RegisterNode { node: _, address, internal_address, api_address, internal_api_address } = register;
        Self { address, internal_address, api_address, internal_api_address, alive: true }
    }
}
