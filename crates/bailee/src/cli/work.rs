//! `bailee work`.

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use bailee_client::{Client, Error, Failure, Job};
use clap::Args;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStderr, Command};
use tokio::sync::{oneshot, watch};
use tokio::time::timeout;

use super::consume::Source;
use super::signals::Signals;
use super::{Output, escape, values};
use crate::exit::{CANNOT_START, Exit, INTERRUPTED};

pub const EXAMPLES: &str = "\
The program is run directly, never through a shell, with the record's value on standard input. Its
lock is extended for as long as it runs. Exit code 0 accepts the record, and 65 makes it a dead letter.
Any other retries it after a growing delay, up to the group's share.delivery.count.limit. A dead
letter's reason has the last line of the program's standard error.

It also gets BAILEE_TOPIC, BAILEE_PARTITION, BAILEE_OFFSET, BAILEE_DELIVERY_COUNT and BAILEE_KEY.
Ctrl-C waits for the running programs, and a second one kills them.

Examples:
  bailee work emails --group mailers -- ./send-mail --html
  bailee work videos --group encoders --concurrency 4 --timeout 2h -- python3 encode.py";

/// `EX_DATAERR` of sysexits.h.
const REJECT: i32 = 65;
/// A longer key is not passed on, since it could keep the program from starting.
const MAX_KEY_BYTES: usize = 32 << 10;
const LAST_WORDS_BYTES: usize = 900;
/// A program's own children may keep its standard error open for ever.
const LAST_WORDS_PATIENCE: Duration = Duration::from_millis(200);
const OWN_FILES: u64 = 256;
const FILES_PER_PROGRAM: u64 = 3;

#[derive(Args)]
pub struct Work {
    #[command(flatten)]
    source: Source,
    /// How many programs may run at once
    #[arg(short, long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=10_000))]
    concurrency: u32,
    /// Before the second attempt. It doubles with each further one
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = values::duration)]
    retry_delay: Duration,
    /// Where the doubling ends
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = values::duration)]
    max_retry_delay: Duration,
    /// Kill a program that runs for longer, and retry its record
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    timeout: Option<Duration>,
    /// The program and its arguments
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

/// Of programs. A verdict that comes too late for its record gets a warning of its own.
#[derive(Clone, Copy, Default)]
struct Tally {
    begun: u64,
    succeeded: u64,
    failed: u64,
    rejected: u64,
}

struct Shift {
    work: Work,
    tally: watch::Sender<Tally>,
}

/// Leads a process group, so that Ctrl-C does not reach it. Dropping it kills the group if it still runs.
struct Program(Child);

impl Work {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        // Or a mistyped name would go unnoticed until the first record.
        which::which(&self.command[0])
            .map_err(|_| Exit(CANNOT_START, self.cannot_start(&Errno::NOENT.into())))?;
        rlimit::increase_nofile_limit(OWN_FILES + FILES_PER_PROGRAM * u64::from(self.concurrency))?;
        let worker = client.worker(&self.source.group, &self.source.topics).name("bailee work");
        let worker =
            worker.concurrency(self.concurrency).retry_delays(self.retry_delay, self.max_retry_delay);
        let (signals, shift) =
            (Signals::watch()?, Arc::new(Shift { work: self, tally: watch::Sender::default() }));
        let handler = {
            let shift = shift.clone();
            async move |job| shift.handle(job).await
        };
        let working = worker.run_until(shift.end(&signals), handler);
        match signals.second.run_until_cancelled(working).await {
            None => {
                // Lets the cancelled handlers kill their programs, and their records be released.
                tokio::time::sleep(LAST_WORDS_PATIENCE).await;
                bail!(Exit(
                    INTERRUPTED,
                    "the running programs were killed; their records will be retried".into()
                ));
            }
            Some(Err(Error::Stopped(cause))) if !cause.is_empty() => bail!(Exit(CANNOT_START, cause)),
            Some(Ok(()) | Err(Error::Stopped(_))) => {}
            Some(Err(error)) => return Err(error.into()),
        }
        let Tally { succeeded, failed, rejected, .. } = *shift.tally.borrow();
        if out.json {
            return out.report("", &json!({"succeeded": succeeded, "failed": failed, "rejected": rejected}));
        }
        // Standard output is the programs'.
        if !is_output_closed() {
            tracing::warn!(
                "Programs: {succeeded} succeeded, {failed} failed and {rejected} rejected their record."
            );
        }
        Ok(())
    }

    fn cannot_start(&self, error: &io::Error) -> String {
        let is_scarcity = Errno::from_io_error(error)
            .is_some_and(|it| [Errno::MFILE, Errno::AGAIN, Errno::NOMEM].contains(&it));
        let advice = if is_scarcity {
            "lower --concurrency"
        } else {
            "check its path, its permissions and its #! line"
        };
        format!("cannot start {}: {error}; {advice}", self.command[0].display())
    }

    fn start(&self, job: &Job) -> io::Result<Program> {
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]).stdin(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
        command.env("BAILEE_TOPIC", job.topic()).env("BAILEE_PARTITION", job.partition().to_string());
        command
            .env("BAILEE_OFFSET", job.offset().to_string())
            .env("BAILEE_DELIVERY_COUNT", job.attempt().to_string());
        match job.key().filter(|key| key.len() <= MAX_KEY_BYTES && !key.contains(&0)) {
            Some(key) => command.env("BAILEE_KEY", OsStr::from_bytes(key)),
            None => command.env_remove("BAILEE_KEY"),
        };
        command.spawn().map(Program)
    }
}

impl Shift {
    /// Resolves when no more records are to be taken.
    async fn end(&self, signals: &Signals) {
        let (Source { count, idle, .. }, mut tally) = (&self.work.source, self.tally.subscribe());
        let running = |tally: &Tally| tally.begun - tally.succeeded - tally.failed - tally.rejected;
        let over = async {
            while Some(tally.borrow_and_update().begun) != *count {
                let patience = idle.filter(|_| running(&tally.borrow()) == 0).unwrap_or(Duration::MAX);
                if timeout(patience, tally.changed()).await.is_err() {
                    break;
                }
            }
        };
        if signals.first.run_until_cancelled(over).await.is_none() && running(&self.tally.borrow()) > 0 {
            tracing::warn!("Waiting for the running programs. Another Ctrl-C kills them.");
        }
    }

    async fn handle(&self, job: Job) -> Result<(), Failure> {
        let is_wanted = self.tally.send_if_modified(|tally| {
            let is_wanted = Some(tally.begun) != self.work.source.count;
            tally.begun += u64::from(is_wanted);
            is_wanted
        });
        if !is_wanted {
            return Err(Failure::stop(""));
        }
        let mut program =
            self.work.start(&job).map_err(|error| Failure::stop(self.work.cannot_start(&error)))?;
        let (heard, last_words) = oneshot::channel();
        tokio::spawn(pass_on(program.0.stderr.take(), heard));
        let ended = timeout(self.work.timeout.unwrap_or(Duration::MAX), program.feed(job.value())).await;
        drop(program);
        let (code, ending) = match ended {
            Ok(Ok(status)) => (status.code(), status.to_string()),
            Ok(Err(error)) => (None, error.to_string()),
            Err(_) => (None, "killed at its timeout".into()),
        };
        // Every later program would fail for the same cause, which is none of its record's.
        if code != Some(0) && is_output_closed() {
            return Err(Failure::stop(""));
        }
        let last_words = timeout(LAST_WORDS_PATIENCE, last_words).await.ok().and_then(Result::ok).flatten();
        let reason = last_words.into_iter().fold(ending, |ending, words| format!("{ending}: {words}"));
        self.tally.send_modify(|tally| match code {
            Some(0) => tally.succeeded += 1,
            Some(REJECT) => tally.rejected += 1,
            _ => tally.failed += 1,
        });
        match code {
            Some(0) => Ok(()),
            Some(REJECT) => Err(Failure::reject(reason)),
            _ => Err(Failure::retry(reason)),
        }
    }
}

impl Program {
    async fn feed(&mut self, value: &[u8]) -> io::Result<ExitStatus> {
        let stdin = self.0.stdin.take();
        let write = async {
            // It need not read it all.
            if let Some(mut stdin) = stdin {
                drop(stdin.write_all(value).await);
            }
            std::future::pending().await
        };
        tokio::select! {
            status = self.0.wait() => status,
            never = write => never,
        }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        if let Some(leader) = self.0.id().and_then(|id| Pid::from_raw(id as i32)) {
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }
}

fn is_output_closed() -> bool {
    let stdout = io::stdout();
    let mut watched = [PollFd::new(&stdout, PollFlags::empty())];
    poll(&mut watched, Some(&Timespec::default())).is_ok()
        && watched[0].revents().intersects(PollFlags::ERR | PollFlags::HUP)
}

/// Copies a program's standard error to ours, and tells of its last line.
async fn pass_on(stderr: Option<ChildStderr>, heard: oneshot::Sender<Option<String>>) {
    let Some(mut stderr) = stderr else { return };
    let (mut chunk, mut tail) = (Vec::with_capacity(8 << 10), Vec::new());
    while stderr.read_buf(&mut chunk).await.is_ok_and(|read| read > 0) {
        tail.extend(&chunk);
        tail.drain(..tail.len().saturating_sub(LAST_WORDS_BYTES));
        // On another thread, since this one extends the locks.
        let write = move || io::stderr().write_all(&chunk).map_or(Vec::new(), |()| chunk);
        chunk = tokio::task::spawn_blocking(write).await.unwrap_or_default();
        chunk.clear();
    }
    let last = tail.trim_ascii().rsplit(|&byte| byte == b'\n').next();
    drop(heard.send(last.filter(|line| !line.is_empty()).map(escape)));
}
