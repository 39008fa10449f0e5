//! The data folder's identity: its format version, its node and its cluster.
//!
//! This is a plain file beside the database, because opening RocksDB rewrites files, and a folder
//! that is refused must stay untouched.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use bailee_proto::{Charter, NodeId, ReplicaId};
use serde::{Deserialize, Serialize};

use crate::{Pacer, Store};

/// Rises with any change that an older release could misread.
pub const FORMAT_VERSION: u32 = 2;
/// Version 1 has no segments, and is otherwise the same.
const OLDEST_FORMAT_VERSION: u32 = 1;
const IDENTITY_FILE: &str = "identity.json";
/// Holds the cause. A second look might not find the damage, so the verdict is kept.
const DAMAGE_FILE: &str = "DAMAGED";
const DATABASE_FOLDER: &str = "db";

#[derive(Debug, thiserror::Error)]
#[error("data folder {} {problem}", path.display())]
pub struct FolderError {
    path: PathBuf,
    problem: String,
}

/// A data folder that no other process is using.
pub struct Folder {
    path: PathBuf,
    /// Holds the lock.
    directory: File,
    identity: Identity,
    pacer: Option<Pacer>,
}

#[derive(Deserialize)]
struct Versioned {
    format_version: u32,
}

#[derive(Serialize, Deserialize)]
struct Sealed<I> {
    #[serde(flatten)]
    identity: I,
    checksum: u32,
}

#[derive(Serialize, Deserialize)]
struct Identity {
    format_version: u32,
    replica_id: u64,
    /// Absent until the node has founded or joined one.
    cluster: Option<Cluster>,
}

#[derive(Serialize, Deserialize)]
struct Cluster {
    id: String,
    founders: Vec<u64>,
    share_coordinators: u32,
    replicas: u32,
}

impl Folder {
    /// Locks the folder, and makes it the node's if it is new.
    pub fn claim(path: &Path, node: NodeId) -> Result<Self, FolderError> {
        let refuse = |problem: String| FolderError { path: path.to_owned(), problem };
        let unusable = |error: io::Error| refuse(format!("cannot be used: {error}"));
        let directory = fs::create_dir_all(path).and_then(|()| File::open(path)).map_err(unusable)?;
        directory.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => refuse("is in use by another process".into()),
            TryLockError::Error(error) => unusable(error),
        })?;

        if let Ok(cause) = fs::read_to_string(path.join(DAMAGE_FILE)) {
            return Err(refuse(damaged(&cause)));
        }
        let stored = match fs::read(path.join(IDENTITY_FILE)) {
            Ok(text) => Some(parse(&text).map_err(refuse)?),
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(unusable(error)),
            Err(_) if path.join(DATABASE_FOLDER).exists() => {
                return Err(refuse(damaged(&format!("it holds {DATABASE_FOLDER}/ but no {IDENTITY_FILE}"))));
            }
            Err(_) => None,
        };
        let is_new = stored.is_none();
        let replica_id = ReplicaId::new(node, rand::random()).id;
        let identity =
            stored.unwrap_or(Identity { format_version: FORMAT_VERSION, replica_id, cluster: None });
        let mut folder = Self { path: path.to_owned(), directory, identity, pacer: None };
        if folder.replica().node() != node {
            return Err(refuse(format!("belongs to node {}, not node {node}", folder.replica().node())));
        }
        if is_new || folder.identity.format_version < FORMAT_VERSION {
            folder.identity.format_version = FORMAT_VERSION;
            folder.save().map_err(unusable)?;
        }
        Ok(folder)
    }

    pub fn with_pacer(self, pacer: Pacer) -> Self {
        Self { pacer: Some(pacer), ..self }
    }

    pub fn replica(&self) -> ReplicaId {
        self.identity.replica_id.into()
    }

    pub fn charter(&self) -> Option<Charter> {
        self.identity.cluster.as_ref().map(|cluster| Charter {
            cluster_id: cluster.id.clone(),
            founders: cluster.founders.iter().copied().map(ReplicaId::from).collect(),
            share_coordinators: cluster.share_coordinators,
            replicas: cluster.replicas,
        })
    }

    /// Call this only once the database exists.
    pub fn join(&mut self, charter: Charter) -> Result<(), FolderError> {
        let Charter { cluster_id: id, founders, share_coordinators, replicas } = charter;
        let founders = founders.into_iter().map(|founder| founder.id).collect();
        self.identity.cluster = Some(Cluster { id, founders, share_coordinators, replicas });
        self.save().map_err(|error| self.refuse(format!("cannot be written: {error}")))
    }

    pub fn open_store(&self) -> Result<Store, FolderError> {
        let (database, must_exist) = (self.path.join(DATABASE_FOLDER), self.identity.cluster.is_some());
        if must_exist && !database.exists() {
            return Err(self.refuse(damaged(&format!("it has lost its {DATABASE_FOLDER}/ folder"))));
        }
        Store::open_paced(&database, must_exist, self.pacer.as_ref()).map_err(|error| match error.kind() {
            io::ErrorKind::InvalidData => self.condemn(&error.to_string()),
            _ => self.refuse(format!("cannot be opened: {error}")),
        })
    }

    /// Marks the folder as damaged, so that no node serves or votes from it again.
    pub fn condemn(&self, cause: &str) -> FolderError {
        if let Err(error) = self.write(DAMAGE_FILE, cause) {
            tracing::error!("cannot mark the data folder as damaged: {error}");
        }
        self.refuse(damaged(cause))
    }

    /// An error that reads "data folder PATH `problem`".
    pub fn refuse(&self, problem: String) -> FolderError {
        FolderError { path: self.path.clone(), problem }
    }

    fn save(&self) -> io::Result<()> {
        let sealed = Sealed { identity: &self.identity, checksum: self.identity.checksum() };
        self.write(IDENTITY_FILE, &serde_json::to_string_pretty(&sealed)?)
    }

    fn write(&self, name: &str, text: &str) -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(&self.path)?;
        writeln!(file, "{text}")?;
        file.as_file().sync_all()?;
        file.persist(self.path.join(name))?;
        self.directory.sync_all()?;
        // The folder itself may be new.
        File::open(self.path.join(".."))?.sync_all()
    }
}

impl Identity {
    fn checksum(&self) -> u32 {
        crc_fast::crc32_iscsi(&serde_json::to_vec(self).unwrap_or_default())
    }
}

fn damaged(cause: &str) -> String {
    let cause = cause.trim();
    format!(
        "is damaged ({cause}); if the other nodes are well, empty it and start again to rebuild it from them"
    )
}

fn parse(text: &[u8]) -> Result<Identity, String> {
    let unreadable = |error| damaged(&format!("{IDENTITY_FILE}: {error}"));
    let Versioned { format_version } = serde_json::from_slice(text).map_err(unreadable)?;
    if !(OLDEST_FORMAT_VERSION..=FORMAT_VERSION).contains(&format_version) {
        return Err(format!(
            "has format version {format_version}, and this release reads only {OLDEST_FORMAT_VERSION} to {FORMAT_VERSION}"
        ));
    }
    let Sealed::<Identity> { identity, checksum } = serde_json::from_slice(text).map_err(unreadable)?;
    if checksum != identity.checksum() {
        return Err(damaged(&format!("{IDENTITY_FILE} does not match its checksum")));
    }
    Ok(identity)
}
