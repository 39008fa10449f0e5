//! One client connection. Requests are answered in order.
//!
//! Produce requests overlap, each starting as soon as it is read, which is what lets a producer
//! fill a round. Any other request starts when its turn to be answered comes.

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bailee_broker::{Broker, Client, HOLD, Listener};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::sync::mpsc;

use crate::dispatch::{self, Reply};
use crate::frames::{Frames, Limits, is_hang_up};

/// Requests read but not yet answered. Beyond it, the connection is not read.
const MAX_UNANSWERED: usize = 32;
const LINGER: Duration = Duration::from_millis(200);

enum Parting {
    HungUp,
    Dismissed,
}

pub(crate) async fn serve(
    mut stream: TcpStream,
    address: SocketAddr,
    listener: Listener,
    broker: Arc<Broker>,
    limits: Limits,
) {
    let mut serving = broker.node().watch_serving();
    // A client does better to try another node than to wait for one that has no quorum.
    if !matches!(tokio::time::timeout(HOLD, serving.wait_for(|&serving| serving)).await, Ok(Ok(_))) {
        return;
    }
    let client = Client::new(broker, address.ip(), listener);
    let (reader, writer) = stream.split();
    let (replies, in_order) = mpsc::channel(MAX_UNANSWERED);
    let exchange = async {
        // After a bad request, the answers to the good ones before it are still sent.
        let (read, ()) = tokio::try_join!(
            async { Ok(read_requests(Frames::new(reader, limits), &client, replies).await) },
            write_replies(writer, in_order)
        )?;
        read
    };
    let parting = tokio::select! {
        biased;
        parting = exchange => parting,
        _ = serving.wait_for(|serving| !serving) => return,
    };
    match parting {
        Ok(Parting::HungUp) => {}
        Ok(Parting::Dismissed) => drop(tokio::time::timeout(LINGER, linger(stream)).await),
        Err(error) => tracing::info!(client = %address, "closing the connection: {error:#}"),
    }
}

/// Closing with a request unread would reset the connection, and lose the answers still on their way.
async fn linger(mut stream: TcpStream) -> std::io::Result<u64> {
    stream.shutdown().await?;
    tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
}

async fn read_requests<'a>(
    mut frames: Frames<ReadHalf<'_>>,
    client: &'a Client,
    replies: mpsc::Sender<Reply<'a>>,
) -> anyhow::Result<Parting> {
    let result = async {
        let mut dismissed = pin!(client.dismissed());
        loop {
            let frame = tokio::select! {
                biased;
                () = &mut dismissed => return Ok(Parting::Dismissed),
                frame = frames.next() => frame?,
            };
            let (Some(frame), Ok(place)) = (frame, replies.reserve().await) else {
                return Ok(Parting::HungUp);
            };
            place.send(dispatch::start(client, frame).await?);
        }
    };
    let result = result.await;
    if !matches!(result, Ok(Parting::Dismissed)) {
        client.end(result.is_ok());
    }
    result
}

/// Requests that were read take effect even if the client has hung up without waiting for them.
async fn write_replies(
    mut writer: WriteHalf<'_>,
    mut in_order: mpsc::Receiver<Reply<'_>>,
) -> anyhow::Result<()> {
    while let Some(reply) = in_order.recv().await {
        match writer.write_all(&reply.await?).await {
            Err(error) if !is_hang_up(&error) => return Err(error.into()),
            _ => {}
        }
    }
    Ok(())
}
