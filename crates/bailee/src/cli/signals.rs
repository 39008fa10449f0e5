//! Ctrl-C, SIGTERM and a terminal's hang-up: the first asks a command to finish, and the second ends it.

use std::io::{self, IsTerminal};

use futures::StreamExt;
use tokio::signal::unix::SignalKind;
use tokio_util::sync::CancellationToken;

use crate::serve::stop_signals;

#[derive(Clone, Default)]
pub struct Signals {
    pub first: CancellationToken,
    pub second: CancellationToken,
}

impl Signals {
    pub fn watch() -> io::Result<Self> {
        // nohup leaves a command no terminal, and its choice to ignore a hang-up must stand.
        let has_terminal =
            io::stdin().is_terminal() || io::stdout().is_terminal() || io::stderr().is_terminal();
        let (mut arriving, signals) = (stop_signals(has_terminal.then(SignalKind::hangup))?, Self::default());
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
