//! Share sessions, as far as they must outlive the node that serves them.
//!
//! A session's epoch stays with its home. What is replicated lets any other node adopt it: its
//! partitions, which later fetches do not repeat; the member's holder id, under which it keeps its
//! locks; and a rising token, which fences the former home.

use bailee_proto::{
    ChangeSession, EndSession, Ending, GroupId, HolderId, MemberKey, OpenSession, Posted, Reason, Refusal,
    ReleaseHolder, Session, SessionOpened, SessionRow,
};

use super::rules::MAX_LOCK_MS;
use super::{GroupMachine, check_group_name, check_member_id};

const MAX_SESSIONS: usize = 1_000_000;

impl GroupMachine {
    pub fn session(&self, key: &MemberKey) -> Option<Session> {
        self.sessions.get(key).map(|row| row.session)
    }

    /// Each member of the group that has a session, even if it has left.
    pub fn sessions(&self, group: GroupId) -> impl Iterator<Item = (&MemberKey, Session)> {
        let from_first = self.sessions.range(MemberKey { group, member: String::new() }..);
        from_first.take_while(move |(key, _)| key.group == group).map(|(key, row)| (key, row.session))
    }

    /// Ends the sessions whose members have been out of their groups for longer than any lock lasts.
    pub fn forgettable_sessions(&self, wall_ms: u64) -> impl Iterator<Item = EndSession> {
        let old =
            self.sessions.iter().filter(move |(_, row)| row.since_wall_ms + u64::from(MAX_LOCK_MS) < wall_ms);
        old.filter(|(key, _)| !self.is_member(key)).map(|(key, row)| EndSession {
            member: key.clone(),
            token: row.session.token,
            ending: Ending::Forgotten.into(),
        })
    }

    pub(super) fn open_session(&mut self, open: OpenSession, wall_ms: u64) -> Result<SessionOpened, Refusal> {
        check_group_name(&open.group)?;
        check_member_id(&open.member)?;
        let (group, _) = self
            .group(&open.group)
            .map_err(|refusal| if open.partitions.is_none() { unknown_session() } else { refusal })?;
        let key = MemberKey { group, member: open.member };
        let earlier = self.session(&key);
        let adopted = || self.sessions.get(&key).map(|row| row.partitions.clone());
        let partitions = open.partitions.or_else(adopted).ok_or_else(unknown_session)?;
        if earlier.is_none() && self.sessions.len() >= MAX_SESSIONS {
            return Err(
                Reason::TooManySessions.because(format!("a cluster holds at most {MAX_SESSIONS} sessions"))
            );
        }
        let token = self.new_id();
        let session = match earlier {
            Some(earlier) if open.restart => Session { token, restarted: token, ..earlier },
            Some(earlier) => Session { token, ..earlier },
            None => Session { group: key.group, holder: HolderId { id: token }, token, restarted: token },
        };
        self.sessions
            .insert(key, SessionRow { session, since_wall_ms: wall_ms, partitions: partitions.clone() });
        Ok(SessionOpened { session, partitions })
    }

    pub(super) fn change_session(&mut self, change: ChangeSession) -> Result<(), Refusal> {
        self.current_session(&change.member, change.token)?;
        self.sessions.get_or_default(change.member).partitions = change.partitions;
        Ok(())
    }

    fn current_session(&self, key: &MemberKey, token: u64) -> Result<Session, Refusal> {
        let session = self.session(key).ok_or_else(unknown_session)?;
        if session.token != token {
            return Err(Reason::FencedSession.because("the member has a newer session"));
        }
        Ok(session)
    }

    pub(super) fn end_session(&mut self, end: &EndSession, wall_ms: u64) -> Result<Posted, Refusal> {
        let key = &end.member;
        let session = self.current_session(key, end.token)?;
        // One that left the group was not heartbeating, so its silence proves nothing.
        if end.ending() == Ending::Gone && !self.is_member(key) {
            return Err(Reason::UnknownMember.because("the member is not in the group"));
        }
        // It can rejoin between the leader's proposal and now, and take new locks under this session.
        if end.ending() == Ending::Forgotten && self.is_member(key) {
            return Err(Reason::InvalidRequest.because("the member is back in the group"));
        }
        self.sessions.remove(key);
        match end.ending() {
            Ending::Forgotten => return Ok(Posted::default()),
            Ending::Gone => self.remove_member(key, wall_ms),
            Ending::Closed => {}
        }
        let topics = self.groups.get(&key.group).into_iter().flat_map(|group| &group.topics);
        let coordinators = self.coordinators_of(topics.copied());
        Ok(self.outbox.post_to_each(coordinators, ReleaseHolder { group: key.group, holder: session.holder }))
    }
}

fn unknown_session() -> Refusal {
    Reason::UnknownSession.because("the member has no share session")
}
