//! A running client program.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use bailee_rig::Process;
use tempfile::NamedTempFile;

use super::Event;
use crate::record::{Delivery, Stored};
use crate::wait::PATIENCE;
use crate::wire::Ack;

/// Remembers every event it has read. Dropping it kills the program.
#[derive(Debug)]
pub struct Program {
    process: Process,
    events: Vec<Event>,
    log: NamedTempFile,
}

impl Program {
    pub(super) fn spawn(command: &mut Command) -> Result<Self> {
        let log = NamedTempFile::new()?;
        let process = Process::spawn(command.stderr(log.reopen()?))?;
        Ok(Self { process, events: Vec::new(), log })
    }

    /// Has a producer send `value`, which holds no white space.
    pub fn send(&mut self, partition: i32, value: &str) -> Result<()> {
        self.process.write_line(&format!("{partition} {value}"))
    }

    /// Answers the delivery that an explicit consumer is holding.
    pub fn answer(&mut self, ack: Ack) -> Result<()> {
        self.process.write_line(&format!("{ack:?}").to_lowercase())
    }

    /// The next event, if one comes within `timeout`.
    pub fn poll(&mut self, timeout: Duration) -> Result<Option<Event>> {
        let event = self.process.poll_line(timeout)?.map(|line| line.parse()).transpose()?;
        self.events.extend(event.clone());
        Ok(event)
    }

    /// Reads events until `pick` takes one. Any failure that the client reports is an error.
    pub fn expect<T>(&mut self, mut pick: impl FnMut(Event) -> Option<T>) -> Result<T> {
        loop {
            match self.poll(PATIENCE)? {
                None => bail!("the client fell silent after {:?}", self.events.last()),
                Some(Event::Failed(reason)) => bail!("the client failed: {reason}"),
                Some(event) => {
                    if let Some(picked) = pick(event) {
                        return Ok(picked);
                    }
                }
            }
        }
    }

    pub fn next_delivery(&mut self) -> Result<Delivery> {
        self.expect(|event| if let Event::Delivered(delivery) = event { Some(delivery) } else { None })
    }

    pub fn next_produced(&mut self) -> Result<Stored> {
        self.expect(|event| if let Event::Produced(record) = event { Some(record) } else { None })
    }

    /// Its standard error so far. Nothing of that is printed afterwards.
    pub fn take_log(&mut self) -> Result<Vec<u8>> {
        Ok(fs::read(std::mem::replace(&mut self.log, NamedTempFile::new()?))?)
    }

    /// Moves its log into `folder`, which must be among the temporary files.
    pub(super) fn logging_in(mut self, folder: &Path, name: &str) -> Result<Self> {
        let log = std::mem::replace(&mut self.log, NamedTempFile::new()?);
        log.persist(folder.join(format!("{name}-{}.log", self.process.pid())))?;
        Ok(self)
    }

    pub fn events(&self) -> &[Event] {
        &self.events
    }

    /// Every delivery so far, in the order they came.
    pub fn deliveries(&self) -> impl Iterator<Item = &Delivery> {
        self.events
            .iter()
            .filter_map(|event| if let Event::Delivered(delivery) = event { Some(delivery) } else { None })
    }

    /// Every record confirmed so far, by partition and offset.
    pub fn produced(&self) -> Vec<Stored> {
        let mut records = Vec::new();
        for event in &self.events {
            if let Event::Produced(record) = event {
                records.push(record.clone());
            }
        }
        records.sort();
        records
    }

    /// Lets the client flush and close, and fails if it ever reported an error.
    pub fn finish(&mut self) -> Result<()> {
        let (status, lines) = self.process.finish(PATIENCE)?;
        for line in lines {
            self.events.push(line.parse()?);
        }
        ensure!(status.success(), "the client ended with {status}");
        match self.events.iter().find(|event| matches!(event, Event::Failed(_))) {
            Some(failure) => bail!("the client reported {failure:?}"),
            None => Ok(()),
        }
    }
}

impl Drop for Program {
    /// The test harness shows this only if the test fails.
    fn drop(&mut self) {
        eprint!("{}", fs::read_to_string(self.log.path()).unwrap_or_default());
    }
}
