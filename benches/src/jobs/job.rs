use std::time::Duration;

const RECORD_BYTES: usize = 100;

/// A record that tells its worker what to do.
#[derive(Clone, Copy, Debug, Default)]
pub struct Job {
    pub partition: i32,
    pub key: Option<usize>,
    /// For `bailee-deliver-at`, in whole milliseconds since the epoch.
    pub due: Option<Duration>,
    /// How long a worker of full speed sleeps over it, in whole milliseconds.
    pub cost: Duration,
    /// How many deliveries end in a release.
    pub releases: u16,
}

impl Job {
    /// More releases than any group allows deliveries.
    pub const STUCK: u16 = u16::MAX;

    pub fn is_stuck(&self) -> bool {
        self.releases == Self::STUCK
    }

    pub(super) fn value(&self, id: usize) -> String {
        let fields = format!("{id}:{}:{}:", self.cost.as_millis(), self.releases);
        // A formatter pads a character at a time, which in a dev build would hold the producer up.
        let padding = ".".repeat(RECORD_BYTES - fields.len());
        fields + &padding
    }

    /// As `feed send` takes it.
    pub(super) fn word(&self, id: usize) -> String {
        let key = self.key.map(|key| key.to_string()).unwrap_or_default();
        let due = self.due.map(|due| due.as_millis().to_string()).unwrap_or_default();
        format!("{},{key},{due},{}", self.partition, self.value(id))
    }
}
