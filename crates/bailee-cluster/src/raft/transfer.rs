//! Sending a snapshot to a replica that the log no longer reaches back to.
//!
//! The rows go a page at a time. The receiver names the batches in each page that it lacks, and has
//! them on disk before it installs anything. One part is under way at a time, so a transfer takes
//! bounded memory and leaves room on the link.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bailee_core::share::batch_of_row;
use bailee_proto::snapshot_part::Kind;
use bailee_proto::{
    BatchId, Done, InstallSnapshot, Row, RowPage, SnapshotAnswer, SnapshotPart, StoredBatch, StoredBatches,
    request, response,
};
use bailee_store::{RowsView, Staging};
use openraft::alias::{SnapshotOf, VoteOf};
use openraft::errors::{ErrorSource, StreamingError};
use openraft::{Snapshot, StorageError};
use tokio::sync::{Mutex, RwLock};
use tokio::time::{Instant, sleep};

use super::convert::Convert;
use super::network::Route;
use super::{Raft, Types};
use crate::blocking;

const PART_BYTES: usize = 1 << 20;
/// After a part of batches a sender rests this many times as long as it took, which leaves most of
/// the disks and cores to clients.
const REST_FACTOR: u32 = 4;
/// A part that met a stall must not prolong it.
const MAX_REST: Duration = Duration::from_millis(200);

/// The transfers of one replica.
pub(crate) struct Transfers {
    /// Read-locked by each outgoing transfer.
    sending: RwLock<()>,
    receiving: AtomicBool,
    /// The id of the incoming transfer. A newer one takes its place.
    incoming: Mutex<Option<u64>>,
    staging: Staging,
}

impl Transfers {
    pub fn new(staging: Staging) -> Self {
        Self {
            sending: RwLock::default(),
            receiving: AtomicBool::default(),
            incoming: Mutex::default(),
            staging,
        }
    }

    /// If so, the receiver will need the log from the snapshot on.
    pub fn is_sending(&self) -> bool {
        self.sending.try_write().is_err()
    }

    pub fn is_receiving(&self) -> bool {
        self.receiving.load(Ordering::SeqCst)
    }

    /// Takes one part. The replica has every batch up to `applied_index` already.
    pub async fn receive(
        &self,
        raft: &Raft,
        applied_index: Option<u64>,
        part: SnapshotPart,
    ) -> io::Result<SnapshotAnswer> {
        let mut incoming = self.incoming.lock().await;
        let mut answer = SnapshotAnswer::default();
        match part.kind {
            Some(Kind::Begin(_)) => {
                *incoming = Some(part.transfer);
                self.receiving.store(true, Ordering::SeqCst);
                self.staging.clear().await?;
            }
            Some(Kind::Rows(page)) if *incoming == Some(part.transfer) => {
                let staging = self.staging.clone();
                let written = staging.put_rows(page.rows.clone());
                answer.lacking = blocking(move || lacking(&staging, applied_index, &page.rows)).await?;
                written.await?;
            }
            Some(Kind::Batches(part_batches)) if *incoming == Some(part.transfer) => {
                self.staging.put_batches(part_batches.batches).await?;
            }
            Some(Kind::Install(install)) if *incoming == Some(part.transfer) => {
                *incoming = None;
                let snapshot =
                    Snapshot { meta: Convert::from_message(install.applied), snapshot: self.staging.view() };
                let installed =
                    raft.install_full_snapshot(Convert::from_message(install.vote), snapshot).await;
                answer.vote = Some(installed.map_err(io::Error::other)?.vote.into_message());
                self.receiving.store(false, Ordering::SeqCst);
                self.staging.clear().await?;
            }
            _ => return Err(io::Error::other("a newer transfer has begun")),
        }
        Ok(answer)
    }
}

fn lacking(staging: &Staging, applied_index: Option<u64>, rows: &[Row]) -> io::Result<Vec<BatchId>> {
    let mut lacking = Vec::new();
    for row in rows {
        if let Some(id) = batch_of_row(&row.key, &row.value).map_err(io::Error::other)?
            && Some(id.position.index) > applied_index
            && !staging.has_batch(id)?
        {
            lacking.push(id);
        }
    }
    Ok(lacking)
}

/// Returns the receiver's vote.
pub(super) async fn send(
    route: &Route,
    vote: VoteOf<Types>,
    Snapshot { meta, snapshot: view }: SnapshotOf<Types, RowsView>,
) -> Result<VoteOf<Types>, StreamingError<Types>> {
    let _sending = route.network.transfers.sending.read().await;
    let transfer = rand::random();
    let send = async |kind| match route
        .call(request::Kind::SnapshotPart(SnapshotPart { transfer, kind: Some(kind) }))
        .await
    {
        Some(response::Kind::SnapshotAnswer(answer)) => Ok(answer),
        _ => Err(Route::unreachable(route.to)),
    };

    send(Kind::Begin(Done {})).await?;
    tracing::info!(coordinator = %route.network.coordinator, "sending a snapshot to node {}", route.to.node());
    let mut rows = read(&view, |view| view.page(None)).await?;
    while let Some(last) = rows.last().cloned() {
        let mut lacking = send(Kind::Rows(RowPage { rows })).await?.lacking;
        while !lacking.is_empty() {
            let peers = &route.network.peers;
            let _turn = peers.transfer_turn.lock().await;
            let began = Instant::now();
            let batches;
            (batches, lacking) = read(&view, |view| read_part(view, lacking)).await?;
            send(Kind::Batches(StoredBatches { batches })).await?;
            // With a node missing, the receiver may be needed for a quorum.
            if peers.are_all_up() {
                sleep((began.elapsed() * REST_FACTOR).min(MAX_REST)).await;
            }
        }
        rows = read(&view, move |view| view.page(Some(&last))).await?;
    }
    let answer =
        send(Kind::Install(InstallSnapshot { vote: vote.into_message(), applied: meta.into_message() }))
            .await?;
    Ok(Convert::from_message(answer.vote.ok_or_else(|| Route::unreachable(route.to))?))
}

/// Reads the first of `ids`, as many as make a part, and returns them and the rest.
fn read_part(view: &RowsView, mut ids: Vec<BatchId>) -> io::Result<(Vec<StoredBatch>, Vec<BatchId>)> {
    let (mut batches, mut bytes) = (Vec::new(), 0);
    for &id in &ids {
        let data = view.batch(id)?;
        bytes += data.len();
        batches.push(StoredBatch { id, data });
        if bytes >= PART_BYTES {
            break;
        }
    }
    ids.drain(..batches.len());
    Ok((batches, ids))
}

async fn read<T: Send + 'static>(
    view: &RowsView,
    read: impl FnOnce(&RowsView) -> io::Result<T> + Send + 'static,
) -> Result<T, StorageError<Types>> {
    let view = view.clone();
    blocking(move || read(&view))
        .await
        .map_err(|error| StorageError::read_snapshot(None, ErrorSource::from_error(&error)))
}
