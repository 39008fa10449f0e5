//! Cutting a connection's bytes into requests, in memory that grows only as bytes arrive.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use bytes::{Buf, Bytes, BytesMut};
use kafka_protocol::messages::ApiKey;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use crate::dispatch;

/// Of any request but Produce. The decoder may need 64 times a request's size, so this stays small.
const MAX_CONTROL_BYTES: usize = 2 << 20;
/// Of all the requests above that size that a node is reading or checking.
const MAX_LARGE_BYTES: usize = 512 << 20;
/// How long a request that has begun may go without a further byte.
const STALL_TIMEOUT: Duration = Duration::from_secs(5);
const MIN_READ_BYTES: usize = 4 << 10;
const MAX_READ_BYTES: usize = 1 << 20;
const SIZE_BYTES: usize = 4;
/// An API key, a version and a correlation id.
const MIN_FRAME_BYTES: usize = 8;

pub(crate) struct Frames<R> {
    reader: R,
    buffer: BytesMut,
    limits: Limits,
}

/// Clones share the room for large requests.
#[derive(Clone)]
pub(crate) struct Limits {
    max_bytes: usize,
    room: Arc<Semaphore>,
}

impl Limits {
    pub fn new(max_bytes: usize) -> Self {
        Self { max_bytes, room: Arc::new(Semaphore::new(MAX_LARGE_BYTES.max(max_bytes))) }
    }
}

pub(crate) struct Frame {
    pub key: ApiKey,
    pub version: i16,
    /// The header and the body.
    pub bytes: Bytes,
    pub room: Option<OwnedSemaphorePermit>,
}

impl<R: AsyncRead + Unpin> Frames<R> {
    pub fn new(reader: R, limits: Limits) -> Self {
        Self { reader, buffer: BytesMut::new(), limits }
    }

    /// None once the client has hung up. Its last request may be incomplete, as when it was killed.
    pub async fn next(&mut self) -> anyhow::Result<Option<Frame>> {
        if !self.fill(SIZE_BYTES).await? {
            return Ok(None);
        }
        let claimed = (&self.buffer[..]).get_i32();
        let size = usize::try_from(claimed).unwrap_or(0);
        ensure!(
            (MIN_FRAME_BYTES..=self.limits.max_bytes).contains(&size),
            "a request claims {claimed} bytes; is this Kafka's protocol, without TLS?"
        );
        if !self.fill(SIZE_BYTES + MIN_FRAME_BYTES).await? {
            return Ok(None);
        }
        let mut start = &self.buffer[SIZE_BYTES..];
        let (key, version) = (start.get_i16(), start.get_i16());
        let key = dispatch::check_supported(key, version)?;
        ensure!(
            key == ApiKey::Produce || size <= MAX_CONTROL_BYTES,
            "a {key:?} request has {size} bytes, above {MAX_CONTROL_BYTES}"
        );
        let mut room = None;
        if size > MAX_CONTROL_BYTES {
            let taken = timeout(STALL_TIMEOUT, self.limits.room.clone().acquire_many_owned(size as u32));
            room = Some(taken.await.context("the node has no room for another large request")??);
        }
        if !self.fill(SIZE_BYTES + size).await? {
            return Ok(None);
        }
        self.buffer.advance(SIZE_BYTES);
        let bytes = self.buffer.split_to(size).freeze();
        // Or an idle connection would keep its largest request's memory.
        if size > MIN_READ_BYTES {
            self.buffer = BytesMut::from(&self.buffer[..]);
        }
        Ok(Some(Frame { key, version, bytes, room }))
    }

    /// Reads until `bytes` are buffered. False if the client hangs up first.
    async fn fill(&mut self, bytes: usize) -> anyhow::Result<bool> {
        while let Some(missing @ 1..) = bytes.checked_sub(self.buffer.len()) {
            let is_idle = self.buffer.is_empty();
            if self.buffer.capacity() - self.buffer.len() < missing.clamp(MIN_READ_BYTES / 4, MAX_READ_BYTES)
            {
                self.buffer.reserve(missing.clamp(MIN_READ_BYTES, MAX_READ_BYTES));
            }
            let read = self.reader.read_buf(&mut self.buffer);
            let read = if is_idle {
                read.await
            } else {
                timeout(STALL_TIMEOUT, read).await.context("a request stalled half sent")?
            };
            match read {
                Ok(0) => return Ok(false),
                Ok(_) => {}
                Err(error) if is_hang_up(&error) => return Ok(false),
                Err(error) => bail!(error),
            }
        }
        Ok(true)
    }
}

pub(crate) fn is_hang_up(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::ConnectionReset | io::ErrorKind::BrokenPipe)
}
