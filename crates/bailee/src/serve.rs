//! `bailee serve`: puts a node together, and runs it until a signal or a fault.

use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::task::Poll;

use anyhow::Context;
use bailee_api::BrokerSlot;
use bailee_broker::{Broker, Listener};
use bailee_cluster::{Config, Node, System};
use bailee_proto::Address;
use bailee_store::Folder;
use futures::{Stream, StreamExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{SignalKind, signal};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::address::HostPort;
use crate::options::Options;

/// Enough to spread over a dozen nodes, and few enough that an idle node stays idle.
const SHARE_COORDINATORS: u32 = 12;
const BACKLOG: u32 = 4096;
const MAX_FILES: u64 = 1 << 20;
/// For RocksDB, the links and the API port.
const OWN_FILES: u64 = 4096;
const MAX_WORKER_THREADS: usize = 8;

pub fn run(options: Options) -> anyhow::Result<()> {
    start_logging(options.log_level);
    let runtime = runtime()?;
    let result = runtime.block_on(serve(options));
    // Dropping the tasks one by one would have the node report its clients as gone.
    std::mem::forget(runtime);
    result
}

async fn serve(options: Options) -> anyhow::Result<()> {
    let mut signals = stop_signals(None)?;
    // The ports come first, so that a node that cannot have them leaves no data folder behind.
    let mut clients = vec![(Listener::Main, listen("--listen", &options.listen).await?)];
    let mut internal_advertised = None;
    if let Some(address) = &options.internal_listen {
        let listener = listen("--internal-listen", address).await?;
        internal_advertised = Some(advertised(&options.internal_advertise, address, &listener)?);
        clients.push((Listener::Internal, listener));
    }
    let peers = listen("--peer-listen", &options.peer_listen()).await?;
    let api = listen("--api-listen", &options.api_listen).await?;
    let folder = Folder::claim(&options.data_dir, options.node_id())?;
    let kafka = advertised(&options.advertise, &options.listen, &clients[0].1)?;
    // An API port on every interface is reached under the same names as the Kafka ports.
    let (api_port, is_everywhere) = (api.local_addr()?.port(), options.api_listen.is_wildcard());
    let beside = |kafka: &Address| HostPort { host: kafka.host.clone(), port: api_port };
    let api_advertise = options.api_advertise.clone().or(is_everywhere.then(|| beside(&kafka)));
    let internal_api = internal_advertised.as_ref().filter(|_| is_everywhere).map(beside);
    let config = Config {
        node: options.node_id(),
        seeds: options.seeds(),
        api_advertised: Some(advertised(&api_advertise, &options.api_listen, &api)?),
        internal_api_advertised: options.internal_api_advertise.clone().or(internal_api).map(Address::from),
        advertised: kafka,
        internal_advertised,
        share_coordinators: SHARE_COORDINATORS,
        group_policy: options.settings.group_policy,
        log: options.settings.log_policy(),
    };

    let sockets = client_sockets().context("cannot raise the limit on open files")?;
    let slot = BrokerSlot::default();
    let node = async {
        let (node, running) = Node::start(config, folder, Arc::new(System), connections(peers)).await?;
        let broker = slot.get_or_init(|| Broker::new(node, options.settings));
        tokio::select! {
            error = running => Err(error.into()),
            () = bailee_kafka::serve(clients, broker.clone(), sockets) => anyhow::Ok(()),
            () = broker.do_chores() => Ok(()),
        }
    };
    // Boxed and kept, so that the folder stays locked until the store is closed.
    let mut node = Box::pin(node);
    let result = tokio::select! {
        result = &mut node => result,
        result = bailee_api::serve(connections(api), slot.clone()) => result.context("the API port failed"),
        () = drain(&mut signals, &slot) => Ok(()),
    };
    match slot.get() {
        Some(broker) => result.and(broker.node().shut_down().await.context("storage failed")),
        None => result,
    }
}

/// Half the cores run tasks, which leaves the rest to the storage writer and RocksDB. One thread
/// needs no work stealing, which costs a third more CPU per request.
fn runtime() -> io::Result<Runtime> {
    match std::thread::available_parallelism().map_or(1, usize::from) / 2 {
        0 | 1 => Builder::new_current_thread().enable_all().build(),
        threads => {
            Builder::new_multi_thread().worker_threads(threads.min(MAX_WORKER_THREADS)).enable_all().build()
        }
    }
}

/// Clients must not use up the file descriptors, since a node that cannot open a file stops.
fn client_sockets() -> io::Result<usize> {
    let files = rlimit::increase_nofile_limit(MAX_FILES)?;
    Ok((files - OWN_FILES.min(files / 2)) as usize)
}

fn start_logging(level: LevelFilter) {
    // Libraries report each retry to a dead node as an error. What matters of that, we log ourselves.
    let libraries = if level == LevelFilter::TRACE { LevelFilter::DEBUG } else { LevelFilter::OFF };
    let filter = Targets::new().with_default(libraries).with_target("bailee", level);
    let format = tracing_subscriber::fmt::layer().with_target(false).with_writer(io::stderr);
    tracing_subscriber::registry().with(format.with_ansi(io::stderr().is_terminal())).with(filter).init();
}

pub fn stop_signals(also: Option<SignalKind>) -> io::Result<impl Stream<Item = ()> + Unpin> {
    let kinds = [SignalKind::terminate(), SignalKind::interrupt()].into_iter().chain(also);
    let mut signals = kinds.map(signal).collect::<io::Result<Vec<_>>>()?;
    Ok(futures::stream::poll_fn(move |context| {
        signals
            .iter_mut()
            .map(|signal| signal.poll_recv(context))
            .find(Poll::is_ready)
            .unwrap_or(Poll::Pending)
    }))
}

/// The first signal begins a drain, and a second cuts it short.
async fn drain(signals: &mut (impl Stream<Item = ()> + Unpin), slot: &BrokerSlot) {
    signals.next().await;
    if let Some(broker) = slot.get() {
        tracing::info!("draining");
        tokio::select! {
            () = broker.drain() => {}
            _ = signals.next() => {}
        }
    }
    tracing::info!("stopping");
}

/// Accepted connections inherit the listener's options.
async fn listen(flag: &str, address: &HostPort) -> anyhow::Result<TcpListener> {
    let listener = async {
        let resolved = tokio::net::lookup_host((address.host.as_str(), address.port)).await?;
        let resolved =
            resolved.min_by_key(|address| address.is_ipv6()).ok_or(io::ErrorKind::AddrNotAvailable)?;
        let socket = if resolved.is_ipv6() { TcpSocket::new_v6() } else { TcpSocket::new_v4() }?;
        socket.set_reuseaddr(true)?;
        socket.set_nodelay(true)?;
        socket.set_keepalive(true)?;
        socket.bind(resolved)?;
        socket.listen(BACKLOG)
    };
    listener.await.with_context(|| format!("cannot listen on {address} ({flag})"))
}

/// Pauses after an error such as running out of file descriptors, instead of ending.
fn connections(listener: TcpListener) -> impl Stream<Item = io::Result<TcpStream>> {
    futures::stream::unfold(listener, |mut listener| async {
        let (connection, _) = axum::serve::Listener::accept(&mut listener).await;
        Some((Ok(connection), listener))
    })
}

fn advertised(chosen: &Option<HostPort>, listen: &HostPort, listener: &TcpListener) -> io::Result<Address> {
    let address = match chosen {
        Some(advertised) => advertised.clone(),
        None => {
            // As Kafka does.
            let host_name =
                listen.is_wildcard().then(|| gethostname::gethostname().to_string_lossy().into_owned());
            HostPort {
                host: host_name.unwrap_or_else(|| listen.host.clone()),
                port: listener.local_addr()?.port(),
            }
        }
    };
    Ok(address.into())
}
