//! Ctrl-C and SIGTERM: the first asks a command to finish, and the second ends it.

use std::io;

use futures::StreamExt;
use tokio_util::sync::CancellationToken;

use crate::serve::stop_signals;

#[derive(Clone, Default)]
pub struct Signals {
    pub first: CancellationToken,
    pub second: CancellationToken,
}

impl Signals {
    pub fn watch() -> io::Result<Self> {
        let (mut arriving, signals) = (stop_signals()?, Self::default());
        let tokens = [signals.first.clone(), signals.second.clone()];
        tokio::spawn(async move {
            for token in tokens {
                arriving.next().await;
                token.cancel();
            }
        });
        Ok(signals)
    }
}
