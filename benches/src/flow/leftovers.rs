//! Removes the share groups that rounds leave on someone else's cluster. Drivers delete only topics.

use std::collections::BTreeSet;
use std::net::ToSocketAddrs;

use anyhow::{Context, Result};
use bailee_chaos::wait::eventually;
use bailee_chaos::wire::{Connection, Resource, check};
use kafka_protocol::messages::ListGroupsRequest;

/// How every driver's names begin.
const PREFIX: &str = "bench-";
/// Kafka's number for the source of a setting that was made for one group.
const SET_FOR_GROUP: i8 = 8;

pub struct Leftovers {
    bootstrap: String,
    /// Groups with our prefix that were there before us.
    foreign: BTreeSet<String>,
}

impl Leftovers {
    pub fn watch(bootstrap: &str) -> Result<Self> {
        let mut foreign = BTreeSet::new();
        for mut broker in brokers(bootstrap)? {
            foreign.extend(groups(&mut broker)?);
        }
        Ok(Self { bootstrap: bootstrap.to_owned(), foreign })
    }

    pub fn remove(&self) -> Result<()> {
        for mut broker in brokers(&self.bootstrap)? {
            for group in groups(&mut broker)?.difference(&self.foreign) {
                // In Kafka they would outlive the group.
                let settings = broker.settings(Resource::Group(group))?;
                for setting in settings.iter().filter(|setting| setting.config_source == SET_FOR_GROUP) {
                    broker.unset(Resource::Group(group), &setting.name)?;
                }
                // A member that missed its leave stays for a session's timeout, as long as one wait lasts.
                let mut delete = || eventually(|| broker.delete_group(group));
                delete().or_else(|_| delete()).with_context(|| format!("deleting group {group}"))?;
            }
        }
        Ok(())
    }
}

/// Each of Kafka's brokers lists, and can delete, only the groups that it coordinates.
fn brokers(bootstrap: &str) -> Result<Vec<Connection>> {
    let first = bootstrap.split(',').next().unwrap_or_default();
    let brokers = connect(first)?.metadata()?.brokers;
    brokers.iter().map(|broker| connect(&format!("{}:{}", broker.host, broker.port))).collect()
}

fn connect(address: &str) -> Result<Connection> {
    let mut candidates = address.to_socket_addrs().with_context(|| format!("resolving {address}"))?;
    candidates
        .find_map(|it| Connection::open(it).ok())
        .with_context(|| format!("cannot connect to {address}"))
}

fn groups(broker: &mut Connection) -> Result<BTreeSet<String>> {
    let listed = broker.call(5, &ListGroupsRequest::default())?;
    check(listed.error_code)?;
    let names = listed.groups.iter().map(|group| group.group_id.to_string());
    Ok(names.filter(|name| name.starts_with(PREFIX)).collect())
}
