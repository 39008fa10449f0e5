//! Between openraft's types and our messages.

use std::collections::BTreeSet;

use bailee_proto as proto;
use openraft::alias::{CommittedLeaderIdOf, EntryOf, LogIdOf, SnapshotMetaOf, VoteOf};
use openraft::raft::{
    AppendEntriesRequest, AppendError, AppendResult, ConflictHint, VoteRequest, VoteResponse,
};
use openraft::{EmptyNode, EntryPayload, Membership, StoredMembership};

use super::Types;

/// One of openraft's types, and the message that stands for it.
pub(crate) trait Convert {
    type Message;

    fn into_message(self) -> Self::Message;

    fn from_message(message: Self::Message) -> Self;
}

impl<T: Convert> Convert for Option<T> {
    type Message = Option<T::Message>;

    fn into_message(self) -> Self::Message {
        self.map(T::into_message)
    }

    fn from_message(message: Self::Message) -> Self {
        message.map(T::from_message)
    }
}

impl<T: Convert> Convert for Vec<T> {
    type Message = Vec<T::Message>;

    fn into_message(self) -> Self::Message {
        self.into_iter().map(T::into_message).collect()
    }

    fn from_message(message: Self::Message) -> Self {
        message.into_iter().map(T::from_message).collect()
    }
}

impl Convert for LogIdOf<Types> {
    type Message = proto::LogId;

    fn into_message(self) -> Self::Message {
        proto::LogId { term: self.leader_id.term, index: self.index }
    }

    fn from_message(id: Self::Message) -> Self {
        Self::new(CommittedLeaderIdOf::<Types>::new(id.term), id.index)
    }
}

impl Convert for VoteOf<Types> {
    type Message = proto::Vote;

    fn into_message(self) -> Self::Message {
        proto::Vote {
            term: self.leader_id.term,
            candidate: self.leader_id.voted_for,
            committed: self.committed,
        }
    }

    fn from_message(vote: Self::Message) -> Self {
        Self { committed: vote.committed, ..Self::new(vote.term, vote.candidate) }
    }
}

impl Convert for Membership<proto::ReplicaId, EmptyNode> {
    type Message = proto::Membership;

    fn into_message(self) -> Self::Message {
        let voters = |config: &BTreeSet<_>| proto::Voters { replicas: config.iter().copied().collect() };
        let configs = self.get_joint_config().iter().map(voters).collect();
        proto::Membership { configs, replicas: self.nodes().map(|(&id, _)| id).collect() }
    }

    fn from_message(membership: Self::Message) -> Self {
        let configs = membership.configs.into_iter().map(|voters| voters.replicas.into_iter().collect());
        Self::new_with_defaults(configs.collect(), membership.replicas)
    }
}

impl Convert for EntryOf<Types> {
    type Message = proto::Entry;

    fn into_message(self) -> Self::Message {
        let (proposal, membership) = match self.payload {
            EntryPayload::Blank => (None, None),
            EntryPayload::Normal(proposal) => (Some(proposal), None),
            EntryPayload::Membership(membership) => (None, Some(membership.into_message())),
        };
        proto::Entry { id: self.log_id.into_message(), proposal, membership }
    }

    fn from_message(entry: Self::Message) -> Self {
        let payload = match (entry.proposal, entry.membership) {
            (Some(proposal), _) => EntryPayload::Normal(proposal),
            (None, Some(membership)) => EntryPayload::Membership(Convert::from_message(membership)),
            (None, None) => EntryPayload::Blank,
        };
        Self { log_id: Convert::from_message(entry.id), payload }
    }
}

impl Convert for SnapshotMetaOf<Types> {
    type Message = proto::Applied;

    fn into_message(self) -> Self::Message {
        proto::Applied {
            last: self.last_log_id.into_message(),
            membership_id: self.last_membership.log_id().into_message(),
            membership: self.last_membership.membership().clone().into_message(),
        }
    }

    fn from_message(applied: Self::Message) -> Self {
        let membership_id = Convert::from_message(applied.membership_id);
        Self {
            last_log_id: Convert::from_message(applied.last),
            last_membership: StoredMembership::new(membership_id, Convert::from_message(applied.membership)),
        }
    }
}

impl Convert for AppendEntriesRequest<Types> {
    type Message = proto::AppendEntries;

    fn into_message(self) -> Self::Message {
        proto::AppendEntries {
            vote: self.vote.into_message(),
            previous: self.prev_log_id.into_message(),
            entries: self.entries.into_message(),
            committed: self.leader_commit.into_message(),
        }
    }

    fn from_message(append: Self::Message) -> Self {
        Self {
            vote: Convert::from_message(append.vote),
            prev_log_id: Convert::from_message(append.previous),
            entries: Convert::from_message(append.entries),
            leader_commit: Convert::from_message(append.committed),
        }
    }
}

impl Convert for AppendResult<Types> {
    type Message = proto::AppendAnswer;

    fn into_message(self) -> Self::Message {
        let mut answer = proto::AppendAnswer::default();
        match self {
            Ok(matched) => answer.matched = matched.into_message(),
            Err(AppendError::HigherVote(vote)) => answer.higher_vote = Some(vote.into_message()),
            Err(AppendError::Conflict { log_id, hint }) => {
                answer.conflict = Some(log_id.into_message());
                answer.conflict_hint = hint.map(|hint| hint.log_ids.into_message()).unwrap_or_default();
            }
        }
        answer
    }

    fn from_message(answer: Self::Message) -> Self {
        match (answer.higher_vote, answer.conflict) {
            (Some(vote), _) => Err(AppendError::HigherVote(Convert::from_message(vote))),
            (None, Some(log_id)) => {
                let hint = Some(answer.conflict_hint).filter(|ids| !ids.is_empty());
                let hint = hint.map(|ids| ConflictHint::new(Convert::from_message(ids)));
                Err(AppendError::Conflict { log_id: Convert::from_message(log_id), hint })
            }
            (None, None) => Ok(Convert::from_message(answer.matched)),
        }
    }
}

impl Convert for VoteRequest<Types> {
    type Message = proto::RequestVote;

    fn into_message(self) -> Self::Message {
        proto::RequestVote {
            vote: self.vote.into_message(),
            last: self.last_log_id.into_message(),
            pre_vote: false,
        }
    }

    fn from_message(request: Self::Message) -> Self {
        Self::new(Convert::from_message(request.vote), Convert::from_message(request.last))
    }
}

impl Convert for VoteResponse<Types> {
    type Message = proto::VoteAnswer;

    fn into_message(self) -> Self::Message {
        proto::VoteAnswer {
            vote: self.vote.into_message(),
            granted: self.vote_granted,
            last: self.last_log_id.into_message(),
        }
    }

    fn from_message(answer: Self::Message) -> Self {
        Self {
            vote: Convert::from_message(answer.vote),
            vote_granted: answer.granted,
            last_log_id: Convert::from_message(answer.last),
        }
    }
}
