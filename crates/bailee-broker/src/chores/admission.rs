//! Reading the keys and due times out of batches, for the windows that hold records back.

use std::ops::{ControlFlow, Range};

use bailee_batch::Record;
use bailee_cluster::{HOLD, ShareReplica, within};
use bailee_core::share::Admission;
use bailee_proto::{Admit, AdmittedBatch, BatchId, IndexRow, Reason, Refusal, WindowKey};
use bytes::Bytes;
use futures::StreamExt;
use itertools::Itertools;
use tokio::time::{Instant, sleep};

use super::ERRAND_PAUSE;
use super::strides::{STRIDE_TIME, Strides};
use crate::Broker;

/// Each reads a few megabytes at most.
const WINDOWS_AT_ONCE: usize = 8;

impl Broker {
    /// Deliveries wait for this, so unlike other chores it does not pause between looks.
    pub(super) async fn admit_records(&self, replica: &ShareReplica) {
        let (mut applied, mut strides) = (replica.watch(), Strides::default());
        loop {
            self.node.until_leading(replica.id).await;
            applied.mark_unchanged();
            let wanted = replica.read(|machine, _| {
                machine.admitting().map(|key| (key, machine.progress_of_long_lines(key))).collect_vec()
            });
            let windows = strides.choose(&wanted, Instant::now());
            if windows.is_empty() {
                tokio::select! {
                    biased;
                    _ = applied.changed() => {}
                    () = sleep(STRIDE_TIME), if !wanted.is_empty() => {}
                }
                continue;
            }
            let admitted = futures::stream::iter(windows).map(|window| self.admit(replica, window));
            let results: Vec<_> = admitted.buffer_unordered(WINDOWS_AT_ONCE).collect().await;
            if let Some(refusal) = results.into_iter().find_map(Result::err) {
                tracing::debug!("cannot admit records yet: {refusal}");
                sleep(ERRAND_PAUSE).await;
            }
        }
    }

    async fn admit(&self, replica: &ShareReplica, window: WindowKey) -> Result<(), Refusal> {
        let next = replica.read(|machine, rows| machine.next_admission(rows, window));
        let Some(admission) = next.map_err(|fault| Reason::Internal.because(fault.to_string()))? else {
            return Ok(());
        };
        let Admission { offsets, batches, needs_keys, .. } = admission;
        let now_ms = self.node.wall_ms();
        let must_open = move |row: &IndexRow| needs_keys || row.latest_due_ms > Some(now_ms);
        let id = |row: &IndexRow| BatchId { partition: window.partition, position: row.batch.position };
        let ids = batches.iter().filter(|row| must_open(row)).map(id).collect_vec();
        let mut stored = within(HOLD, self.node.read_batches(replica.id, &ids)).await?.into_iter();

        let first_offset = offsets.start;
        let describe_all = move || {
            let data = |row| must_open(row).then(|| stored.next()).flatten();
            let data = batches.iter().map(data).collect_vec();
            batches.iter().zip(data).map(|(row, data)| describe(row, data, &offsets, needs_keys)).collect()
        };
        let batches = self.decompressing(describe_all).await?;
        within(HOLD, self.node.call(replica.id, Admit { window, first_offset, batches })).await.map(drop)
    }
}

/// The part of a batch that is among `offsets`.
fn describe(
    row: &IndexRow,
    data: Option<Bytes>,
    offsets: &Range<u64>,
    needs_keys: bool,
) -> Result<AdmittedBatch, bailee_batch::Error> {
    let Range { start: base, end } = row.batch.offsets();
    let deltas = (offsets.start.max(base) - base) as u32..(offsets.end.min(end) - base) as u32;
    let (mut due_ms, mut key_hashes) = (Vec::new(), Vec::new());
    let note = |record: Record| {
        if record.offset_delta >= deltas.end {
            return ControlFlow::Break(());
        }
        if record.offset_delta >= deltas.start {
            due_ms.extend(row.latest_due_ms.map(|_| record.due_ms().unwrap_or(0)));
            key_hashes.extend(needs_keys.then(|| record.key.map_or(0, hash)));
        }
        ControlFlow::Continue(())
    };
    data.map_or(Ok(()), |data| bailee_batch::read_records(&data, note))?;
    Ok(AdmittedBatch {
        records: deltas.len() as u32,
        appended_wall_ms: row.appended_wall_ms,
        due_ms,
        key_hashes,
    })
}

/// Part of the storage format. 0 stands for no key.
fn hash(key: &[u8]) -> u64 {
    twox_hash::XxHash64::oneshot(0, key).max(1)
}
