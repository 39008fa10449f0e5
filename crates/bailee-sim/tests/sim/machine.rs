//! A simulated machine, the node that runs on it, and connections to that node's broker.

use std::cell::{Cell, RefCell};
use std::io;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use bailee_broker::{Broker, Client, Listener, Settings};
use bailee_cluster::{Config, Connection, Host, Node};
use bailee_proto::{Address, NodeId};
use bailee_store::{Folder, WriteQueue};
use futures::future::{BoxFuture, LocalBoxFuture};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::task::spawn_local;
use tokio::time::sleep;
use turmoil::net::{TcpListener, TcpStream};

const PEER_PORT: u16 = 9093;
/// Enough for a fetch to span coordinators and for dead letters to cross them.
const SHARE_COORDINATORS: u32 = 3;
pub const EPOCH_MS: u64 = 1_800_000_000_000;

type Job = Box<dyn FnOnce(Rc<Client>) -> LocalBoxFuture<'static, ()>>;

pub struct Machine {
    pub id: NodeId,
    pub folder: PathBuf,
    pub hardware: Arc<Hardware>,
    pub stop: Notify,
    /// The node has drained, and only waits to be switched off.
    pub drained: Cell<bool>,
    broker: RefCell<Weak<Broker>>,
    door: RefCell<Option<mpsc::UnboundedSender<mpsc::UnboundedReceiver<Job>>>>,
}

#[derive(Default)]
pub struct Hardware {
    pub clock_error_ms: AtomicI64,
    pub disk_hangs: AtomicBool,
}

/// A client's connection. Dropping it hangs up.
pub struct Line(mpsc::UnboundedSender<Job>);

pub fn host_name(node: NodeId) -> String {
    format!("node{node}")
}

impl Machine {
    pub fn new(id: NodeId, folder: PathBuf) -> Self {
        let (hardware, stop, drained, broker, door) = Default::default();
        Self { id, folder, hardware, stop, drained, broker, door }
    }

    pub fn is_ready(&self) -> bool {
        self.broker.borrow().upgrade().is_some_and(|broker| broker.node().is_ready())
    }

    /// None if the node is not running.
    pub fn connect(&self) -> Option<Line> {
        let (line, jobs) = mpsc::unbounded_channel();
        self.door.borrow().as_ref()?.send(jobs).ok().map(|()| Line(line))
    }

    /// Ends only in an error, which no fault here should cause.
    pub async fn run_node(self: Rc<Self>, nodes: u32, settings: Settings) -> turmoil::Result {
        self.drained.set(false);
        let seeds =
            (1..=nodes).map(|id| NodeId { id }).map(|id| (id, format!("{}:{PEER_PORT}", host_name(id))));
        let config = Config {
            api_advertised: None,
            internal_api_advertised: None,
            node: self.id,
            seeds: seeds.collect(),
            advertised: Address { host: host_name(self.id), port: 9092 },
            internal_advertised: None,
            share_coordinators: SHARE_COORDINATORS,
            group_policy: settings.group_policy,
            log: settings.log_policy(),
        };
        let hardware = self.hardware.clone();
        let pacer = Arc::new(move |queue| drop(spawn_local(hardware.clone().write(queue))));
        let folder = Folder::claim(&self.folder, self.id)?.with_pacer(pacer);
        let listener = TcpListener::bind((Ipv4Addr::UNSPECIFIED, PEER_PORT)).await?;
        let peers = futures::stream::unfold(listener, |listener| async {
            Some((listener.accept().await.map(|(stream, _)| Accepted(stream)), listener))
        });

        let (node, running) = Node::start(config, folder, self.hardware.clone(), peers).await?;
        let (broker, (door, mut arrivals)) = (Broker::new(node, settings), mpsc::unbounded_channel());
        self.broker.replace(Arc::downgrade(&broker));
        self.door.replace(Some(door));
        let accept = async {
            while let Some(jobs) = arrivals.recv().await {
                spawn_local(serve(broker.clone(), jobs));
            }
        };
        let drain = async {
            self.stop.notified().await;
            broker.drain().await;
            self.drained.set(true);
        };
        tokio::select! {
            error = running => Err(error.into()),
            _ = async { tokio::join!(accept, drain, broker.do_chores()) } => Ok(()),
        }
    }
}

/// What the Kafka front end does around the requests of a connection.
async fn serve(broker: Arc<Broker>, mut jobs: mpsc::UnboundedReceiver<Job>) {
    let mut serving = broker.node().watch_serving();
    let client = Rc::new(Client::new(broker, Ipv4Addr::LOCALHOST.into(), Listener::Main));
    let exchange = async {
        loop {
            tokio::select! {
                biased;
                () = client.dismissed() => return,
                job = jobs.recv() => match job {
                    Some(job) => job(client.clone()).await,
                    None => return client.end(true),
                },
            }
        }
    };
    tokio::select! {
        biased;
        _ = serving.wait_for(|serving| !serving) => {}
        () = exchange => {}
    }
}

impl Line {
    pub fn is_closed(&self) -> bool {
        self.0.is_closed()
    }

    /// Runs the request on the node. None if the connection breaks first.
    pub async fn call<T: 'static>(&self, request: impl AsyncFnOnce(&Client) -> T + 'static) -> Option<T> {
        let (reply, answer) = oneshot::channel();
        let job: Job = Box::new(|client| Box::pin(async move { drop(reply.send(request(&client).await)) }));
        self.0.send(job).ok()?;
        answer.await.ok()
    }
}

impl Hardware {
    async fn write(self: Arc<Self>, queue: WriteQueue) {
        let delay = async || {
            sleep(Duration::from_millis(rand::random_range(0..4))).await;
            while self.disk_hangs.load(Ordering::Relaxed) {
                sleep(Duration::from_millis(10)).await;
            }
        };
        queue.pace(delay).await;
    }
}

impl Host for Hardware {
    fn wall_ms(&self) -> u64 {
        (EPOCH_MS + crate::history::now_ms())
            .saturating_add_signed(self.clock_error_ms.load(Ordering::Relaxed))
    }

    fn dial(&self, address: String) -> BoxFuture<'static, io::Result<Box<dyn Connection>>> {
        Box::pin(async move { Ok(Box::new(TcpStream::connect(address).await?) as _) })
    }
}

/// tonic wants a trait of its own on an accepted connection.
struct Accepted(TcpStream);

impl tonic::transport::server::Connected for Accepted {
    type ConnectInfo = ();

    fn connect_info(&self) {}
}

mod forwarding {
    use std::pin::Pin;
    use std::task::{Context, Poll};

    use tokio::io::ReadBuf;

    use super::*;

    impl AsyncRead for Accepted {
        fn poll_read(
            mut self: Pin<&mut Self>,
            context: &mut Context,
            buffer: &mut ReadBuf,
        ) -> Poll<io::Result<()>> {
            Pin::new(&mut self.0).poll_read(context, buffer)
        }
    }

    impl AsyncWrite for Accepted {
        fn poll_write(
            mut self: Pin<&mut Self>,
            context: &mut Context,
            bytes: &[u8],
        ) -> Poll<io::Result<usize>> {
            Pin::new(&mut self.0).poll_write(context, bytes)
        }

        fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
            Pin::new(&mut self.0).poll_flush(context)
        }

        fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
            Pin::new(&mut self.0).poll_shutdown(context)
        }
    }
}
