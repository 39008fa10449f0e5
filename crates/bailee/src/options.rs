//! Everything that a node can be told, by name.

use std::collections::BTreeMap;
use std::path::PathBuf;

use bailee_broker::Settings;
use bailee_proto::NodeId;
use tracing::level_filters::LevelFilter;

use crate::address::{HostPort, parse_node_id, parse_peers};

const CLIENT_PORT: u16 = 9092;
const PEER_PORT: u16 = 9093;
pub const API_PORT: u16 = 9094;

pub struct Options {
    node_id: Option<NodeId>,
    pub data_dir: PathBuf,
    pub listen: HostPort,
    pub advertise: Option<HostPort>,
    pub internal_listen: Option<HostPort>,
    pub internal_advertise: Option<HostPort>,
    peer_listen: Option<HostPort>,
    pub api_listen: HostPort,
    pub api_advertise: Option<HostPort>,
    pub internal_api_advertise: Option<HostPort>,
    peers: Option<BTreeMap<NodeId, HostPort>>,
    pub log_level: LevelFilter,
    pub settings: Settings,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            node_id: None,
            data_dir: "bailee-data".into(),
            listen: HostPort::loopback(CLIENT_PORT),
            advertise: None,
            internal_listen: None,
            internal_advertise: None,
            peer_listen: None,
            api_listen: HostPort::loopback(API_PORT),
            api_advertise: None,
            internal_api_advertise: None,
            peers: None,
            log_level: LevelFilter::INFO,
            settings: Settings::default(),
        }
    }
}

impl Options {
    /// The names that are also flags. Every other is a broker setting.
    pub const FLAGS: [&str; 12] = [
        "node-id",
        "data-dir",
        "listen",
        "advertise",
        "internal-listen",
        "internal-advertise",
        "peer-listen",
        "api-listen",
        "api-advertise",
        "internal-api-advertise",
        "peers",
        "log-level",
    ];

    pub fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
        let value = value.trim();
        match name {
            "data-dir" | "log-level" if value.is_empty() => return Err("the value is empty".into()),
            "node-id" => self.node_id = Some(parse_node_id(value)?),
            "data-dir" => self.data_dir = value.into(),
            "listen" => self.listen = value.parse()?,
            "advertise" => self.advertise = Some(value.parse::<HostPort>()?.dialable()?),
            "internal-listen" => self.internal_listen = Some(value.parse()?),
            "internal-advertise" => self.internal_advertise = Some(value.parse::<HostPort>()?.dialable()?),
            "peer-listen" => self.peer_listen = Some(value.parse()?),
            "api-listen" => self.api_listen = value.parse()?,
            "api-advertise" => self.api_advertise = Some(value.parse::<HostPort>()?.dialable()?),
            "internal-api-advertise" => {
                self.internal_api_advertise = Some(value.parse::<HostPort>()?.dialable()?)
            }
            "peers" => self.peers = Some(parse_peers(value)?),
            "log-level" => {
                self.log_level = value
                    .parse()
                    .map_err(|_| format!("{value:?} is not error, warn, info, debug or trace"))?
            }
            _ => self.settings.set(name, value)?,
        }
        Ok(())
    }

    /// Checks the options against each other.
    pub fn check(&self) -> Result<(), String> {
        match (&self.peers, self.node_id) {
            _ if self.internal_advertise.is_some() && self.internal_listen.is_none() => {
                Err("--internal-advertise needs --internal-listen".into())
            }
            (Some(_), None) => Err("--peers needs --node-id, to say which of them this node is".into()),
            (Some(peers), Some(node)) if !peers.contains_key(&node) => {
                Err(format!("--peers must list this node too, which is node {node}"))
            }
            (Some(peers), Some(node)) if self.peer_listen.is_none() && !peers[&node].is_loopback() => {
                Err(format!(
                    "the other nodes will dial {}, so say with --peer-listen where to listen",
                    peers[&node]
                ))
            }
            _ => self.settings.check(bailee_cluster::replication(self.seeds().len())),
        }
    }

    pub fn node_id(&self) -> NodeId {
        self.node_id.unwrap_or(NodeId { id: 1 })
    }

    pub fn peer_listen(&self) -> HostPort {
        let listed = || Some(self.peers.as_ref()?.get(&self.node_id())?.port);
        self.peer_listen.clone().unwrap_or_else(|| HostPort::loopback(listed().unwrap_or(PEER_PORT)))
    }

    /// A node without `--peers` is a cluster of one.
    pub fn seeds(&self) -> BTreeMap<NodeId, String> {
        let peers = self.peers.clone().unwrap_or_else(|| [(self.node_id(), self.peer_listen())].into());
        peers.into_iter().map(|(node, address)| (node, address.to_string())).collect()
    }
}
