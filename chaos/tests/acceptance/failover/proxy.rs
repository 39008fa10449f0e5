//! A TCP proxy that can stop carrying.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use bailee_rig::Port;

const ACCEPT_INTERVAL: Duration = Duration::from_millis(5);

pub struct Proxy {
    port: Port,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    silent: AtomicBool,
    closed: AtomicBool,
    carried: AtomicUsize,
}

impl Proxy {
    pub fn to(target: SocketAddr) -> Result<Self> {
        let (port, state) = (Port::reserve()?, Arc::<State>::default());
        let listener = TcpListener::bind(port.address())?;
        listener.set_nonblocking(true)?;
        let shared = state.clone();
        thread::spawn(move || {
            let mut streams = Vec::new();
            while !shared.closed.load(Relaxed) {
                match listener.accept() {
                    // If the target is down, the caller finds its connection closed.
                    Ok((near, _)) => streams.extend(connect(near, target, &shared).into_iter().flatten()),
                    Err(_) => thread::sleep(ACCEPT_INTERVAL),
                }
            }
            drop(listener);
            streams.iter().for_each(|stream| drop(stream.shutdown(Shutdown::Both)));
        });
        Ok(Self { port, state })
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    pub fn bytes_carried(&self) -> usize {
        self.state.carried.load(Relaxed)
    }

    /// Swallows everything from now on, and closes nothing.
    pub fn fall_silent(&self) {
        self.state.silent.store(true, Relaxed);
    }

    /// Closes its connections and refuses new ones, which looks like the target's death.
    pub fn close(&self) {
        self.state.closed.store(true, Relaxed);
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.close();
    }
}

fn connect(near: TcpStream, target: SocketAddr, state: &Arc<State>) -> io::Result<[TcpStream; 2]> {
    let far = TcpStream::connect(target)?;
    for (from, to) in [(&near, &far), (&far, &near)] {
        to.set_nodelay(true)?;
        let (from, to, state) = (from.try_clone()?, to.try_clone()?, state.clone());
        thread::spawn(move || carry(from, to, &state));
    }
    Ok([near, far])
}

fn carry(mut from: TcpStream, mut to: TcpStream, state: &State) {
    let mut buffer = [0; 16 << 10];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        if !state.silent.load(Relaxed) && to.write_all(&buffer[..length]).is_ok() {
            state.carried.fetch_add(length, Relaxed);
        }
    }
    if !state.silent.load(Relaxed) {
        drop(to.shutdown(Shutdown::Both));
    }
}
