//! Telling a damaged database from a failed disk, which may work again after a restart.

use std::io;
use std::sync::OnceLock;

use rocksdb::ErrorKind;
use tokio_util::sync::CancellationToken;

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
        match error.kind() {
            ErrorKind::Corruption => self.report(error.into_string()),
            _ => io::Error::other(error),
        }
    }
}
