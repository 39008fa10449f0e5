use std::fmt;
use std::fs::{File, TryLockError};
use std::hash::{BuildHasher, RandomState};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::ops::Range;

use anyhow::{Result, bail};

use crate::cache;

/// Below the kernel's ephemeral range, or a client could take a port while its node is down.
const PORTS: Range<u16> = 20_000..28_000;

/// A free loopback port that no other user of the rig, in any process, gets until this is dropped.
///
/// Displays as `127.0.0.1:PORT`.
#[derive(Debug)]
pub struct Port {
    address: SocketAddr,
    _lock: File,
}

impl Port {
    pub fn reserve() -> Result<Self> {
        let locks = cache::folder("ports")?;
        // A random start keeps a finished test's stray client away from the next test's node.
        let start = RandomState::new().hash_one(()) as usize % PORTS.len();
        for port in PORTS.cycle().skip(start).take(PORTS.len()) {
            let lock = File::create(locks.join(port.to_string()))?;
            match lock.try_lock() {
                Ok(()) => {}
                Err(TryLockError::WouldBlock) => continue,
                Err(TryLockError::Error(error)) => return Err(error.into()),
            }
            let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
            if TcpListener::bind(address).is_ok() {
                return Ok(Self { address, _lock: lock });
            }
        }
        bail!("no free loopback port in {PORTS:?}")
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub(crate) fn number(&self) -> u16 {
        self.address.port()
    }
}

impl fmt::Display for Port {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.address.fmt(formatter)
    }
}
