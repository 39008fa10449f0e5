//! What a node takes from the machine it runs on, apart from its disk and tokio's timers.

use std::cell::Cell;
use std::io;
use std::time::SystemTime;

use futures::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

thread_local! {
    static KEEPS_BLOCKING_WORK: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work` where it may wait for the disk, or take long.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    if KEEPS_BLOCKING_WORK.get() {
        tokio::task::yield_now().await;
        return work();
    }
    tokio::task::spawn_blocking(work).await?
}

/// For a simulation, whose course must not depend on when other threads finish.
pub fn keep_blocking_work_on_this_thread() {
    KEEPS_BLOCKING_WORK.set(true);
}

pub trait Connection: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Connection for T {}

pub trait Host: Send + Sync + 'static {
    /// Milliseconds since the Unix epoch. May jump.
    fn wall_ms(&self) -> u64;

    /// Fails with [`io::ErrorKind::ConnectionRefused`] when the peer's process is gone.
    fn dial(&self, address: String) -> BoxFuture<'static, io::Result<Box<dyn Connection>>>;
}

/// The real clock and TCP.
pub struct System;

impl Host for System {
    fn wall_ms(&self) -> u64 {
        SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as u64)
    }

    fn dial(&self, address: String) -> BoxFuture<'static, io::Result<Box<dyn Connection>>> {
        Box::pin(async move {
            let stream = TcpStream::connect(address).await?;
            stream.set_nodelay(true)?;
            Ok(Box::new(stream) as _)
        })
    }
}
