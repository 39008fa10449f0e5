//! Values that say where they belong and when they were due, and go on with noise that depends on that.

use std::time::Duration;

use anyhow::{Result, ensure};
use bytes::{Buf, BufMut, Bytes, BytesMut};
use rand::prelude::*;

pub const HEADER_BYTES: usize = 16;
const POOL_BYTES: usize = 1 << 21;

pub struct Payload {
    filler: usize,
    pool: Vec<u8>,
}

impl Payload {
    pub fn new(record_bytes: usize) -> Self {
        let mut pool = vec![0; POOL_BYTES + record_bytes];
        StdRng::seed_from_u64(0).fill_bytes(&mut pool);
        Self { filler: record_bytes - HEADER_BYTES, pool }
    }

    /// Takes the value's memory from `buffer`.
    pub fn write(&self, buffer: &mut BytesMut, partition: u32, position: u32, due: Duration) -> Bytes {
        buffer.put_u32_le(partition);
        buffer.put_u32_le(position);
        buffer.put_u64_le(due.as_nanos() as u64);
        buffer.put_slice(self.stretch(partition, position));
        buffer.split().freeze()
    }

    /// The value's position and time, if it is intact.
    pub fn check(&self, partition: u32, mut value: &[u8]) -> Result<(u32, Duration)> {
        let (claimed, position, due) =
            (value.try_get_u32_le()?, value.try_get_u32_le()?, value.try_get_u64_le()?);
        let is_intact = claimed == partition && value == self.stretch(partition, position);
        ensure!(is_intact, "a damaged or misplaced record in partition {partition}");
        Ok((position, Duration::from_nanos(due)))
    }

    fn stretch(&self, partition: u32, position: u32) -> &[u8] {
        let from = (partition as usize * 104_729 + position as usize * self.filler) % POOL_BYTES;
        &self.pool[from..from + self.filler]
    }
}
