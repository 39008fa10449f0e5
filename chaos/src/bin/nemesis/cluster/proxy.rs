//! A TCP proxy on every link, which makes a bad network without root.
//!
//! It does to a stream what TCP would: a cut holds bytes, and even the close, until it heals, and a
//! lost packet is a wait for its retransmission.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::Result;
use bailee_chaos::wait::eventually;
use bailee_rig::{NodeId, Port};
use rand::prelude::*;

use super::{CLIENTS, Link, Links};

const RETRANSMISSION: Duration = Duration::from_millis(200);
/// Of the losses between nodes, the share that ends the connection. Clients are spared, since a
/// node would rightly take that for a worker that hung up.
const RESET_CHANCE: f64 = 0.1;

#[derive(Default)]
pub struct Network {
    links: Mutex<Links>,
    changed: Condvar,
}

impl Network {
    pub fn set(&self, links: Links) {
        *self.links.lock().unwrap() = links;
        self.changed.notify_all();
    }

    fn await_passage(&self, ends: (NodeId, NodeId)) -> Link {
        let link = |links: &Links| links.get(&ends).copied().unwrap_or_default();
        link(&self.changed.wait_while(self.links.lock().unwrap(), |links| link(links).cut).unwrap())
    }

    fn connect(&self, caller: TcpStream, (from, to): (NodeId, NodeId), target: SocketAddr, seed: u64) {
        self.await_passage((from, to));
        self.await_passage((to, from));
        let Ok(callee) = TcpStream::connect(target) else { return };
        thread::scope(|scope| {
            scope.spawn(|| self.carry(&caller, &callee, (from, to), seed));
            self.carry(&callee, &caller, (to, from), !seed);
        });
    }

    fn carry(&self, mut source: &TcpStream, mut sink: &TcpStream, ends: (NodeId, NodeId), seed: u64) {
        let (mut rng, mut buffer) = (StdRng::seed_from_u64(seed), vec![0; 64 << 10]);
        drop(sink.set_nodelay(true));
        loop {
            let count = source.read(&mut buffer).unwrap_or(0);
            let Link { delay_ms, loss_percent, .. } = self.await_passage(ends);
            let losses = (0..3).take_while(|_| rng.random_ratio(loss_percent, 100)).count();
            thread::sleep(Duration::from_millis(delay_ms) + RETRANSMISSION * ((1 << losses) - 1));
            let resets =
                losses > 0 && ends.0 != CLIENTS && ends.1 != CLIENTS && rng.random_bool(RESET_CHANCE);
            if count == 0 || resets || sink.write_all(&buffer[..count]).is_err() {
                break;
            }
        }
        drop((source.shutdown(Shutdown::Both), sink.shutdown(Shutdown::Both)));
    }
}

/// The port at which one end calls another. It is closed while the callee is dead, because nodes
/// tell death from silence by a refused connection.
pub struct Gate {
    pub ends: (NodeId, NodeId),
    port: Port,
    target: SocketAddr,
    listening: Option<(Arc<AtomicBool>, JoinHandle<()>)>,
}

impl Gate {
    pub fn new(ends: (NodeId, NodeId), target: SocketAddr) -> Result<Self> {
        Ok(Self { ends, port: Port::reserve()?, target, listening: None })
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    pub fn open(&mut self, network: Arc<Network>, seed: u64) -> Result<()> {
        // A child that is being started has the old listener until it executes.
        let listener = eventually(|| Ok(TcpListener::bind(self.address())?))?;
        let closed = Arc::new(AtomicBool::new(false));
        let (ends, target, is_closed) = (self.ends, self.target, closed.clone());
        let thread = thread::spawn(move || {
            let callers = listener.incoming().take_while(|_| !is_closed.load(Ordering::SeqCst));
            for (number, caller) in (0..).zip(callers.flatten()) {
                let network = network.clone();
                thread::spawn(move || network.connect(caller, ends, target, seed ^ number));
            }
        });
        self.listening = Some((closed, thread));
        Ok(())
    }

    pub fn close(&mut self) {
        if let Some((closed, thread)) = self.listening.take() {
            closed.store(true, Ordering::SeqCst);
            // Wakes the listener.
            drop(TcpStream::connect(self.address()));
            drop(thread.join());
        }
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        self.close();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_holds_one_direction_until_it_heals_and_a_closed_gate_refuses() -> Result<()> {
        let (network, server) = (Arc::<Network>::default(), TcpListener::bind("127.0.0.1:0")?);
        let mut gate = Gate::new((1, 2), server.local_addr()?)?;
        gate.open(network.clone(), 0)?;
        let mut caller = TcpStream::connect(gate.address())?;
        let (mut callee, byte) = (server.accept()?.0, &mut [0]);

        network.set([((1, 2), Link { cut: true, ..Link::default() })].into());
        caller.write_all(b"a")?;
        callee.write_all(b"b")?;
        caller.read_exact(byte)?;
        callee.set_read_timeout(Some(Duration::from_millis(200)))?;
        callee.read_exact(byte).unwrap_err();

        network.set(Links::new());
        eventually(|| Ok(callee.read_exact(byte)?))?;
        assert_eq!(byte, b"a");

        gate.close();
        bailee_chaos::wait::until("a refusal", || Ok(TcpStream::connect(gate.address()).err())).map(drop)
    }
}
