//! `Driver.java` for `bailee-client`, as far as steady rounds need it.

mod books;
mod payload;
mod round;
mod settings;

use std::{env, io, process, thread};

use anyhow::{Context, Result, bail};
use tokio::sync::mpsc;

use crate::round::Round;
use crate::settings::Settings;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let servers = env::args().nth(1).context("the first argument is the nodes' API ports")?;
    let (lines, mut commands) = mpsc::channel(1);
    thread::spawn(move || io::stdin().lines().try_for_each(|line| lines.blocking_send(line)));
    let mut latest = None;
    while let Some(command) = commands.recv().await.transpose()? {
        if let Some(words) = command.strip_prefix("round start ") {
            latest = Some(Round::start(&servers, Settings::parse(words)?).await?);
        }
        let round = latest.as_mut().context("no round has started")?;
        match command.as_str() {
            "round produced" => println!("{}", round.books().produced()),
            "round gap" => println!("{}", round.books().longest_gap().as_micros()),
            "round latencies" => {
                let percentiles = round.books().percentiles()?;
                println!("{}", percentiles.len());
                percentiles.iter().for_each(|latency| println!("{}", latency.as_micros()));
            }
            _ => {
                match command.as_str() {
                    "round mark" => round.books().mark(),
                    "round drain" => round.drain().await?,
                    "round finish" => round.finish().await?,
                    "round count" => {}
                    other if other.starts_with("round start ") => {}
                    other => bail!("the native driver has no command {other:?}"),
                }
                println!("{}", round.books().accepted());
            }
        }
    }
    Ok(())
}

/// A round with a dead producer or worker would still yield a figure, and a wrong one.
async fn or_exit(work: impl Future<Output = Result<()>>) {
    if let Err(error) = work.await {
        eprintln!("{error:#}");
        process::exit(1);
    }
}
