//! Addresses as operators write them.

use std::collections::BTreeMap;
use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::str::FromStr;

use bailee_kafka::VIRTUAL_BROKER_ID;
use bailee_proto::{Address, NodeId};

/// `HOST:PORT`, with an IPv6 address in brackets.
#[derive(Clone, Debug, PartialEq)]
pub struct HostPort {
    pub host: String,
    pub port: u16,
}

impl HostPort {
    pub fn loopback(port: u16) -> Self {
        Self { host: "127.0.0.1".into(), port }
    }

    pub fn is_loopback(&self) -> bool {
        self.host == "localhost" || self.host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    }

    /// Whether it means every interface, which no client can dial.
    pub fn is_wildcard(&self) -> bool {
        self.host.parse().is_ok_and(|ip: IpAddr| ip.is_unspecified())
    }

    /// Refuses what can be listened on but not dialled.
    pub fn dialable(self) -> Result<Self, String> {
        if self.is_wildcard() || self.port == 0 {
            Err(format!("{self} is not an address that can be dialled"))
        } else {
            Ok(self)
        }
    }
}

impl FromStr for HostPort {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            let (host, port) = text.rsplit_once(':')?;
            let is_name = !host.is_empty()
                && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte));
            let ipv6 =
                || host.strip_prefix('[')?.strip_suffix(']').filter(|ip| ip.parse::<Ipv6Addr>().is_ok());
            Some(Self { host: if is_name { host } else { ipv6()? }.to_owned(), port: port.parse().ok()? })
        };
        parse().ok_or_else(|| format!("{text:?} is not HOST:PORT"))
    }
}

impl fmt::Display for HostPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Address::from(self.clone()).fmt(f)
    }
}

impl From<HostPort> for Address {
    fn from(HostPort { host, port }: HostPort) -> Self {
        Self { host, port: port.into() }
    }
}

pub fn parse_node_id(text: &str) -> Result<NodeId, String> {
    let id = text.parse().ok().filter(|&id| id < VIRTUAL_BROKER_ID);
    id.map(|id| NodeId { id })
        .ok_or_else(|| format!("a node id is a whole number below {VIRTUAL_BROKER_ID}, not {text:?}"))
}

/// `ID=HOST:PORT`, separated by commas.
pub fn parse_peers(text: &str) -> Result<BTreeMap<NodeId, HostPort>, String> {
    let mut peers = BTreeMap::new();
    for peer in text.split(',').map(str::trim).filter(|peer| !peer.is_empty()) {
        let (id, address) = peer.split_once('=').ok_or_else(|| format!("{peer:?} is not ID=HOST:PORT"))?;
        let (id, address) = (parse_node_id(id.trim())?, address.trim().parse::<HostPort>()?.dialable()?);
        if peers.values().any(|other| *other == address) {
            return Err(format!("{address} is listed twice"));
        }
        if peers.insert(id, address).is_some() {
            return Err(format!("node {id} is listed twice"));
        }
    }
    if peers.is_empty() { Err("no node is listed".into()) } else { Ok(peers) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_read_back_as_they_were_written() {
        for text in ["localhost:9092", "bailee_1.example:1", "127.0.0.1:0", "[::1]:65535"] {
            assert_eq!(text.parse::<HostPort>().unwrap().to_string(), text);
        }
        for text in ["9092", ":9092", "localhost", "::1:9092", "PLAINTEXT://host:9092", "host:65536", "a b:1"]
        {
            assert_eq!(text.parse::<HostPort>(), Err(format!("{text:?} is not HOST:PORT")));
        }
    }

    #[test]
    fn peers_allow_spaces_and_a_final_comma_but_no_repeat() {
        assert_eq!(parse_peers("2 = b:1, 1=a:1,"), parse_peers("1=a:1,2=b:1"));
        assert_eq!(parse_peers("1=a:1,2=b:1").unwrap().len(), 2);
        assert_eq!(parse_peers("1=a:1,1=b:1").unwrap_err(), "node 1 is listed twice");
        assert_eq!(parse_peers("1=a:1,2=a:1").unwrap_err(), "a:1 is listed twice");
    }
}
