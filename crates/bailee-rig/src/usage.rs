use std::iter::Sum;
use std::time::Duration;

use anyhow::{Context, Result};
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

/// What a process has cost so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    /// User and system time of all its threads, to the kernel's tick (usually 10 ms).
    pub cpu: Duration,
    /// Resident memory now.
    pub rss_bytes: u64,
}

impl Usage {
    pub fn of(pid: u32) -> Result<Self> {
        let pid = Pid::from_u32(pid);
        let wanted = ProcessRefreshKind::nothing().without_tasks().with_cpu().with_memory();
        let mut system = System::new();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, wanted);
        let process = system.process(pid).with_context(|| format!("process {pid} is gone"))?;
        Ok(Self { cpu: Duration::from_millis(process.accumulated_cpu_time()), rss_bytes: process.memory() })
    }
}

impl Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(usages: I) -> Self {
        usages.fold(Self::default(), |total, usage| Self {
            cpu: total.cpu + usage.cpu,
            rss_bytes: total.rss_bytes + usage.rss_bytes,
        })
    }
}
