//! Replaces the C library's source of randomness. Hash maps, tokio's `select!`, Raft's timers and
//! new ids all draw on it, and none of them can be given a seed.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};

use rand::rngs::SmallRng;
use rand::{RngCore, SeedableRng};

static SEED: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// Counted per thread, so that RocksDB's threads do not disturb the simulation's.
    static DRAWS: Cell<u64> = const { Cell::new(0) };
}

pub fn seed(seed: u64) {
    SEED.store(seed, Ordering::Relaxed);
}

/// # Safety
/// As for the C function: `buffer` has room for `length` bytes.
#[unsafe(no_mangle)]
unsafe extern "C" fn getrandom(buffer: *mut u8, length: usize, _flags: u32) -> isize {
    if length > 0 {
        let mut bytes = vec![0; length];
        let draw = DRAWS.replace(DRAWS.get() + 1);
        SmallRng::seed_from_u64(SEED.load(Ordering::Relaxed).rotate_left(32) ^ draw).fill_bytes(&mut bytes);
        // SAFETY: the caller vouches for the buffer, and `bytes` is a new allocation of its length.
        unsafe { buffer.copy_from_nonoverlapping(bytes.as_ptr(), length) };
    }
    length as isize
}
