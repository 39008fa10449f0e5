//! Telling a damaged database from a failed disk, which may work again after a restart.

use std::io;
use std::sync::OnceLock;

use rocksdb::ErrorKind;
use tokio_util::sync::CancellationToken;

/// RocksDB gives these no kind of their own.
const LOSSES: [&str; 3] = ["No such file", "does not exist (create_if_missing", "Column family not found"];

/// The first damage that was found.
#[derive(Default)]
pub(crate) struct Damage {
    pub cause: OnceLock<String>,
    pub found: CancellationToken,
}

impl Damage {
    pub fn report(&self, cause: String) -> io::Error {
        self.cause.get_or_init(|| cause.clone());
        self.found.cancel();
        io::Error::new(io::ErrorKind::InvalidData, cause)
    }

    /// Converts the error, and reports it if it shows damage.
    pub fn check(&self, error: rocksdb::Error) -> io::Error {
        let is_loss = LOSSES.iter().any(|words| error.as_ref().contains(words));
        if error.kind() == ErrorKind::Corruption || is_loss {
            return self.report(error.into_string());
        }
        io::Error::other(error)
    }
}
