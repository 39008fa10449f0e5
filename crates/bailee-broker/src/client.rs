//! A client's connection, and the members that have used it.
//!
//! A member is known here for as long as one of its connections is open. When it closes the last
//! one with its share session still open, it may have died, and the group coordinator is told to
//! listen for its heartbeats. When this node ends a connection, that proves nothing about the member.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use bailee_proto::{CoordinatorId, Posted, Reason, Refusal, Vanished};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::share::LiveSession;
use crate::{Broker, Habits, drain};

const MAX_MEMBERS_PER_CONNECTION: usize = 100_000;

/// A group's name, and a member's id in it.
pub(crate) type MemberName = (String, String);

#[derive(Default)]
pub(crate) struct Members {
    by_name: Mutex<HashMap<MemberName, Weak<Member>>>,
    last_connection: AtomicU64,
}

impl Members {
    pub fn all(&self) -> Vec<Arc<Member>> {
        self.by_name.lock().values().filter_map(Weak::upgrade).collect()
    }
}

pub(crate) struct Member {
    broker: Arc<Broker>,
    name: MemberName,
    pub session: Mutex<Option<Arc<LiveSession>>>,
    /// The dismissal of each of its connections.
    connections: Mutex<HashMap<u64, CancellationToken>>,
}

impl Member {
    /// Ends the member's connections, between requests.
    pub fn dismiss(&self) {
        self.connections.lock().values().for_each(CancellationToken::cancel);
    }
}

/// Which of a node's listeners a client uses. It is told the other nodes' addresses of the same kind.
#[derive(Clone, Copy, PartialEq)]
pub enum Listener {
    Main,
    Internal,
}

/// One connection. Drop it when the connection ends.
pub struct Client {
    pub(crate) broker: Arc<Broker>,
    pub(crate) connection: u64,
    host: IpAddr,
    pub(crate) listener: Listener,
    /// No answer can reach the client any more.
    pub(crate) ended: CancellationToken,
    habits: OnceLock<Habits>,
    hung_up: AtomicBool,
    dismissed: CancellationToken,
    _counted: TaskTrackerToken,
    members: Mutex<HashMap<MemberName, Arc<Member>>>,
}

impl Client {
    pub fn new(broker: Arc<Broker>, host: IpAddr, listener: Listener) -> Self {
        Self {
            connection: broker.members.last_connection.fetch_add(1, Ordering::Relaxed),
            dismissed: broker.drain.closing.child_token(),
            _counted: broker.drain.connections.token(),
            broker,
            host: host.to_canonical(),
            listener,
            ended: CancellationToken::new(),
            habits: OnceLock::new(),
            hung_up: AtomicBool::new(false),
            members: Mutex::default(),
        }
    }

    pub fn broker(&self) -> &Broker {
        &self.broker
    }

    pub fn host(&self) -> IpAddr {
        self.host
    }

    /// Only the first call counts.
    pub fn set_habits(&self, habits: Habits) {
        self.habits.get_or_init(|| habits);
    }

    pub fn habits(&self) -> Habits {
        self.habits.get().copied().unwrap_or_default()
    }

    /// Refuses once the node is draining, and then ends the connection, which Java would never leave.
    pub fn check_may_produce(&self) -> Result<(), Refusal> {
        // A connection that a member also uses must wait for that member's jobs.
        if self.broker.drain.moved.is_cancelled() && self.members.lock().is_empty() {
            if !self.habits().follows_its_home {
                self.dismiss();
            }
            return Err(drain::moved());
        }
        Ok(())
    }

    /// Ends the connection, between requests.
    pub(crate) fn dismiss(&self) {
        self.dismissed.cancel();
    }

    /// Resolves when the client should go to another node: answer what was read, and then close.
    pub async fn dismissed(&self) {
        self.dismissed.cancelled().await;
    }

    /// Says that no more requests will come. Those under way still take effect, but stop waiting.
    pub fn end(&self, hung_up: bool) {
        self.hung_up.store(hung_up, Ordering::Relaxed);
        self.ended.cancel();
    }

    /// Runs a read, unless there is no one left to read for.
    pub async fn unless_ended<T>(&self, read: impl Future<Output = T>) -> Option<T> {
        self.ended.run_until_cancelled(read).await
    }

    /// The member, if any connection to this node has it.
    pub(crate) fn find_member(&self, name: &MemberName) -> Option<Arc<Member>> {
        self.broker.members.by_name.lock().get(name)?.upgrade()
    }

    /// Notes that the member uses this connection.
    pub(crate) fn attach(&self, name: &MemberName) -> Result<Arc<Member>, Refusal> {
        let mut attached = self.members.lock();
        if let Some(member) = attached.get(name) {
            return Ok(member.clone());
        }
        if attached.len() >= MAX_MEMBERS_PER_CONNECTION {
            return Err(Reason::LimitReached
                .because(format!("a connection serves at most {MAX_MEMBERS_PER_CONNECTION} members")));
        }
        let mut known = self.broker.members.by_name.lock();
        let member = known.get(name).and_then(Weak::upgrade).unwrap_or_else(|| {
            Arc::new(Member {
                broker: self.broker.clone(),
                name: name.clone(),
                session: Mutex::default(),
                connections: Mutex::default(),
            })
        });
        member.connections.lock().insert(self.connection, self.dismissed.clone());
        known.insert(name.clone(), Arc::downgrade(&member));
        attached.insert(name.clone(), member.clone());
        Ok(member)
    }

    /// Forgets a member that has left its group or closed its session, unless it still has one.
    pub(crate) fn detach(&self, name: &MemberName) {
        let mut attached = self.members.lock();
        if let Some(member) = attached.get(name).filter(|member| member.session.lock().is_none()) {
            member.connections.lock().remove(&self.connection);
            attached.remove(name);
        }
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        for member in self.members.get_mut().values() {
            member.connections.lock().remove(&self.connection);
            if !*self.hung_up.get_mut() {
                // The session's next request adopts it again, here or elsewhere.
                *member.session.lock() = None;
            }
        }
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        let mut known = self.broker.members.by_name.lock();
        if known.get(&self.name).is_some_and(|member| member.strong_count() == 0) {
            known.remove(&self.name);
        }
        // A client leaves a frozen, cut-off or draining node, and may not have found another yet.
        let is_evidence = !self.broker.node.was_out_of_touch() && !self.broker.node.is_draining();
        let Some(live) = self.session.get_mut().take().filter(|_| is_evidence) else {
            return;
        };
        let (node, vanished) =
            (self.broker.node.clone(), Vanished { member: live.key.clone(), token: live.session.token });
        tokio::spawn(async move {
            let mut serving = node.watch_serving();
            tokio::select! {
                biased;
                // What a node saw as it lost the quorum is no evidence.
                () = node.until_cut_off() => {}
                _ = serving.wait_for(|serving| !serving) => {}
                _ = node.ask::<_, Posted>(CoordinatorId::GROUP, || vanished.clone()) => {}
            }
        });
    }
}
