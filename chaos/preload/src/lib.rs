//! Stands between a node and libc, so that its disk and its clock can fail, or its disk and its
//! links be slow, without root.
//!
//! `CHAOS_DATA` is the folder to watch, and `CHAOS_CONTROL` the folder through which a run steers:
//!
//! | File | Means |
//! |---|---|
//! | `disk` | `Full`: writes fail with ENOSPC. `Failing`: syncs fail with EIO. `Stalled`: syncs wait |
//! | `clock` | Seconds to add to the wall clock. Monotonic time is left alone |
//! | `undo/INODE-BIRTH` | How to take back each write to that file since its last sync |
//!
//! An undo record is four little-endian `u64` (the file's length before the write, the write's offset
//! and length, and the number of bytes that it replaced), and then those bytes.
//!
//! Without those two variables nothing is watched. Two more make a node slow, for the benchmark:
//!
//! | Variable | Means |
//! |---|---|
//! | `CHAOS_SYNC_MICROS` | Every sync takes at least this long |
//! | `CHAOS_DETOURS` | `PORT=PORT,...`: a connection to a port on the left goes to the one on its right |
//!
//! It has no dependencies, so that a run can compile it with one call to rustc.

#![cfg(all(target_os = "linux", target_pointer_width = "64"))]

use std::ffi::{c_char, c_int, c_void};
use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::mem::{ManuallyDrop, transmute};
use std::os::fd::FromRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::LazyLock;
use std::time::{Duration, Instant, UNIX_EPOCH};
use std::{env, ptr, slice, thread};

const EIO: c_int = 5;
const ENOSPC: c_int = 28;
const F_GETFL: c_int = 3;
const O_APPEND: c_int = 0o2000;
const CLOCK_REALTIME: c_int = 0;
const INET_FAMILIES: [u16; 2] = [2, 10];
const RTLD_NEXT: *mut c_void = ptr::without_provenance_mut(usize::MAX);

static DATA: LazyLock<Option<PathBuf>> = LazyLock::new(|| env::var_os("CHAOS_DATA").map(Into::into));
static CONTROL: LazyLock<Option<PathBuf>> = LazyLock::new(|| env::var_os("CHAOS_CONTROL").map(Into::into));
static SYNC_TIME: LazyLock<Duration> =
    LazyLock::new(|| Duration::from_micros(env::var("CHAOS_SYNC_MICROS").map_or(0, |text| number(&text))));
static DETOURS: LazyLock<Vec<(u16, u16)>> = LazyLock::new(|| {
    let text = env::var("CHAOS_DETOURS").unwrap_or_default();
    let pairs = text.split(',').filter_map(|pair| pair.split_once('='));
    pairs.map(|(from, to)| (number(from), number(to))).collect()
});

unsafe extern "C" {
    fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
    fn fcntl(fd: c_int, command: c_int, ...) -> c_int;
    safe fn __errno_location() -> *mut c_int;
}

/// Defines one of libc's functions. In its body, `$real` calls libc's own with the same arguments.
macro_rules! interpose {
    ($name:ident($($argument:ident: $kind:ty),*) -> $result:ty, |$real:ident| $body:expr) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $kind),*) -> $result {
            type Function = unsafe extern "C" fn($($kind),*) -> $result;
            // SAFETY: libc has a function of this name and signature.
            static NEXT: LazyLock<Function> = LazyLock::new(|| unsafe {
                let name = concat!(stringify!($name), "\0");
                transmute::<*mut c_void, Function>(dlsym(RTLD_NEXT, name.as_ptr().cast()))
            });
            // SAFETY: the arguments are the caller's, unchanged.
            let $real = || unsafe { NEXT($($argument),*) };
            $body
        }
    };
}

interpose!(write(fd: c_int, bytes: *const c_void, count: usize) -> isize,
    |real| on_write(fd, None, count, real));
interpose!(pwrite(fd: c_int, bytes: *const c_void, count: usize, offset: u64) -> isize,
    |real| on_write(fd, Some(offset), count, real));
interpose!(pwrite64(fd: c_int, bytes: *const c_void, count: usize, offset: u64) -> isize,
    |real| on_write(fd, Some(offset), count, real));
interpose!(fsync(fd: c_int) -> c_int, |real| slowly(|| on_sync(fd, real)));
interpose!(fdatasync(fd: c_int) -> c_int, |real| slowly(|| on_sync(fd, real)));
interpose!(connect(fd: c_int, address: *const u8, length: u32) -> c_int, |real| {
    // SAFETY: the caller's address has that length.
    let bytes = (!address.is_null()).then(|| unsafe { slice::from_raw_parts(address, length as usize) });
    // SAFETY: the other address is as long as the caller's.
    bytes.and_then(detour).map_or_else(real, |other| unsafe { connect(fd, other.as_ptr(), length) })
});
interpose!(clock_gettime(clock: c_int, seconds: *mut i64) -> c_int, |real| {
    let status = real();
    if status == 0 && clock == CLOCK_REALTIME {
        // SAFETY: libc has just filled this timespec, whose first field is the seconds.
        unsafe { *seconds += control("clock").parse().unwrap_or(0) };
    }
    status
});

/// A regular file in the data folder.
struct Watched {
    fd: c_int,
    file: ManuallyDrop<File>,
    length: u64,
    undo: PathBuf,
}

impl Watched {
    /// Allocates nothing for a pipe or a socket, which a signal handler may write to.
    fn find(fd: c_int) -> Option<Self> {
        let (data, control) = (DATA.as_ref()?, CONTROL.as_ref()?);
        // SAFETY: the caller has it open, and it is never closed here.
        let file = (fd >= 0).then(|| ManuallyDrop::new(unsafe { File::from_raw_fd(fd) }))?;
        let found = file.metadata().ok().filter(fs::Metadata::is_file)?;
        fs::read_link(format!("/proc/self/fd/{fd}")).ok().filter(|path| path.starts_with(data))?;
        // An inode's number is soon used again.
        let birth = found.created().ok().and_then(|birth| birth.duration_since(UNIX_EPOCH).ok());
        let undo = control.join(format!("undo/{}-{}", found.ino(), birth.unwrap_or_default().as_nanos()));
        Some(Self { fd, file, length: found.len(), undo })
    }

    fn note_write(&self, offset: Option<u64>, count: u64) -> io::Result<()> {
        let offset = match offset {
            // SAFETY: F_GETFL takes no further argument.
            _ if unsafe { fcntl(self.fd, F_GETFL) } & O_APPEND != 0 => self.length,
            Some(offset) => offset,
            None => (&*self.file).stream_position()?,
        };
        let mut replaced = vec![0; count.min(self.length.saturating_sub(offset)) as usize];
        if !replaced.is_empty() {
            // The node's own descriptor may be only for writing.
            File::open(format!("/proc/self/fd/{}", self.fd))?.read_exact_at(&mut replaced, offset)?;
        }
        let header = [self.length, offset, count, replaced.len() as u64].map(u64::to_le_bytes);
        let record = [header.as_flattened(), &replaced].concat();
        File::options().create(true).append(true).open(&self.undo)?.write_all(&record)
    }
}

fn on_write(fd: c_int, offset: Option<u64>, count: usize, real: impl Fn() -> isize) -> isize {
    if let Some(watched) = Watched::find(fd) {
        if control("disk") == "Full" {
            return fail(ENOSPC) as isize;
        }
        watched.note_write(offset, count as u64).expect("the undo log is writable");
    }
    real()
}

fn on_sync(fd: c_int, real: impl Fn() -> c_int) -> c_int {
    let Some(watched) = Watched::find(fd) else { return real() };
    loop {
        match control("disk").as_str() {
            "Failing" => return fail(EIO),
            "Stalled" => thread::sleep(Duration::from_millis(20)),
            _ => break,
        }
    }
    let status = real();
    if status == 0 {
        drop(fs::remove_file(watched.undo));
    }
    status
}

fn slowly(sync: impl Fn() -> c_int) -> c_int {
    let began = Instant::now();
    let status = sync();
    // After a failure, sleeping could change errno.
    if status == 0 {
        thread::sleep(SYNC_TIME.saturating_sub(began.elapsed()));
    }
    status
}

/// The socket address to call instead. In both IPv4's and IPv6's, the port follows the family.
fn detour(address: &[u8]) -> Option<Vec<u8>> {
    let (family, rest) = address.split_first_chunk()?;
    let (port, host) = rest.split_first_chunk()?;
    let (_, other) = DETOURS.iter().find(|(from, _)| *from == u16::from_be_bytes(*port))?;
    INET_FAMILIES
        .contains(&u16::from_ne_bytes(*family))
        .then(|| [family, &other.to_be_bytes(), host].concat())
}

fn fail(code: c_int) -> c_int {
    // SAFETY: every thread has its own errno.
    unsafe { *__errno_location() = code };
    -1
}

fn control(name: &str) -> String {
    CONTROL.as_ref().and_then(|folder| fs::read_to_string(folder.join(name)).ok()).unwrap_or_default()
}

fn number<T: FromStr>(text: &str) -> T {
    text.parse().unwrap_or_else(|_| panic!("a CHAOS variable has `{text}` for a number"))
}
