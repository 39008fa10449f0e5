//! Slow disks, and distance between the nodes, without root.
//!
//! `chaos/preload` slows each node's fsyncs, and diverts its calls to other nodes to a proxy in this
//! process, whose CPU is thus nobody's. Clients stay as near as they were.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bailee_rig::{Cluster, Port};

pub const FSYNC: Duration = Duration::from_millis(2);
/// Each way.
pub const LINK: Duration = Duration::from_millis(1);

const CHUNK_BYTES: usize = 256 << 10;
/// With this many chunks on their way, the sender waits, as for a full TCP window.
const CHUNKS: usize = 256;

pub struct Cloud(Vec<Proxy>);

impl Cloud {
    /// For a cluster that has yet to start.
    pub fn surround(cluster: &mut Cluster) -> Result<Self> {
        let library = bailee_chaos::preload::build(cluster.root())?;

        // Kafka's brokers call each other where clients do.
        let targets = cluster.nodes().flat_map(|node| [node.address(), node.peer_address()]);
        let proxies = targets.map(|target| Proxy::open(target, LINK)).collect::<Result<Vec<_>>>()?;
        for id in cluster.ids() {
            let node = cluster.node_mut(id);
            let own = [node.address(), node.peer_address()];
            let others = proxies.iter().filter(|proxy| !own.contains(&proxy.target));
            let detours: Vec<_> = others
                .map(|proxy| format!("{}={}", proxy.target.port(), proxy.port.address().port()))
                .collect();
            node.command_mut()
                .env("LD_PRELOAD", &library)
                .env("CHAOS_SYNC_MICROS", FSYNC.as_micros().to_string())
                .env("CHAOS_DETOURS", detours.join(","));
        }
        Ok(Self(proxies))
    }

    /// Fails unless the links have carried something since the last check. A static binary, for one,
    /// would ignore the library, and be measured as if it were in the cloud.
    pub fn check(&self) -> Result<()> {
        let used = self.0.iter().filter(|proxy| proxy.state.carried.swap(false, Ordering::SeqCst)).count();
        ensure!(used > 0, "no node has talked to another through the slow links");
        Ok(())
    }
}

/// Delays a stream without narrowing it, unlike the chaos suite's proxy, which stalls it.
struct Proxy {
    port: Port,
    target: SocketAddr,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    carried: AtomicBool,
    closed: AtomicBool,
}

impl Proxy {
    fn open(target: SocketAddr, delay: Duration) -> Result<Self> {
        let proxy = Self { port: Port::reserve()?, target, state: Arc::default() };
        let (listener, state) = (TcpListener::bind(proxy.port.address())?, proxy.state.clone());
        thread::spawn(move || {
            for caller in listener.incoming().take_while(|_| !state.closed.load(Ordering::SeqCst)).flatten() {
                let Ok(callee) = TcpStream::connect(target) else { continue };
                let state = state.clone();
                thread::spawn(move || {
                    thread::scope(|scope| {
                        scope.spawn(|| carry(&caller, &callee, delay, &state));
                        carry(&callee, &caller, delay, &state);
                    });
                });
            }
        });
        Ok(proxy)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.state.closed.store(true, Ordering::SeqCst);
        // Wakes the listener.
        drop(TcpStream::connect(self.port.address()));
    }
}

fn carry(mut source: &TcpStream, mut sink: &TcpStream, delay: Duration, state: &State) {
    let (sender, on_the_way) = mpsc::sync_channel::<(Instant, Vec<u8>)>(CHUNKS);
    drop(sink.set_nodelay(true));
    thread::scope(|scope| {
        scope.spawn(move || {
            for (due, chunk) in on_the_way {
                thread::sleep(due.saturating_duration_since(Instant::now()));
                if sink.write_all(&chunk).is_err() {
                    break;
                }
            }
            drop(sink.shutdown(Shutdown::Both));
        });
        let mut buffer = vec![0; CHUNK_BYTES];
        while let Ok(count @ 1..) = source.read(&mut buffer)
            && sender.send((Instant::now() + delay, buffer[..count].to_vec())).is_ok()
        {
            state.carried.store(true, Ordering::SeqCst);
        }
        drop(sender);
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_delays_both_ways_and_passes_on_the_close() -> Result<()> {
        let (server, delay) = (TcpListener::bind("127.0.0.1:0")?, Duration::from_millis(50));
        let cloud = Cloud(vec![Proxy::open(server.local_addr()?, delay)?]);
        cloud.check().unwrap_err();
        let mut caller = TcpStream::connect(cloud.0[0].port.address())?;
        let (mut callee, began) = (server.accept()?.0, Instant::now());

        let (question, mut heard, mut answer) = (vec![7; 1000], vec![0; 1000], String::new());
        caller.write_all(&question)?;
        callee.read_exact(&mut heard)?;
        callee.write_all(b"answer")?;
        drop(callee);
        caller.read_to_string(&mut answer)?;
        assert_eq!((heard, answer.as_str()), (question, "answer"));
        assert!(began.elapsed() >= 2 * delay);
        cloud.check()?;
        cloud.check().unwrap_err();
        Ok(())
    }
}
