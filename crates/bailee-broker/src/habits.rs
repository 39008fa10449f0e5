//! How stock clients differ in a failover, and the prompt that one of them needs.

use std::collections::HashSet;

use bailee_proto::{HolderId, MemberKey};
use parking_lot::Mutex;

use crate::Client;
use crate::client::MemberName;

/// Past this, a member may be prompted a second time.
const MAX_PROMPTED: usize = 100_000;

/// The default is Java's.
#[derive(Clone, Copy, Default)]
pub struct Habits {
    /// It drops acknowledgements while it has no connection, yet carries on with its session, so a
    /// new connection is the only sign of it.
    pub forgets_acks_on_reconnect: bool,
    /// It breaks its connection as soon as it learns of a new home, and so loses its session if a
    /// fetch is under way. Only a refusal with no address makes it pause first.
    pub moves_hastily: bool,
    /// It moves to a new address at once, unless it has just had to reconnect to the old one.
    pub follows_its_home: bool,
    /// It may queue its request for Metadata at a dead home, and asks another node only after a
    /// second, or when a connection closes.
    pub waits_for_dead_home: bool,
    /// It asks for just as many records as it has room for, so its pace need not be guessed.
    pub gives_credit: bool,
}

/// The sessions that have been prompted, by holder and token.
#[derive(Default)]
pub(crate) struct Prompted(Mutex<HashSet<(HolderId, u64)>>);

impl Client {
    /// Whether to close a heartbeat's connection, to make its client look for its new home. That
    /// happens once for a session, and only if the member has nothing else at this node.
    pub(crate) fn should_prompt(&self, name: &MemberName) -> bool {
        let node = &self.broker.node;
        if !self.habits().waits_for_dead_home || node.reaches_all() || self.find_member(name).is_some() {
            return false;
        }
        let session = node.catalogue(|catalogue| {
            let (group, _) = catalogue.group(&name.0).ok()?;
            catalogue.session(&MemberKey { group, member: name.1.clone() })
        });
        let mut prompted = self.broker.prompted.0.lock();
        if prompted.len() >= MAX_PROMPTED {
            prompted.clear();
        }
        session.is_some_and(|session| prompted.insert((session.holder, session.token)))
    }
}
