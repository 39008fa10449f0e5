//! A node that cannot start says why in one line, and leaves its data alone.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use bailee_chaos::scenario::on_cluster;
use bailee_chaos::wait::{PATIENCE, until};
use bailee_rig::{Cluster, Process};
use walkdir::WalkDir;

use super::PROMPTLY;
use crate::serve::Site;

/// Every path under `folder`, with the contents of those that are files.
fn contents(folder: &Path) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
    let paths = WalkDir::new(folder).into_iter().flatten().map(|entry| entry.into_path());
    paths.map(|path| (path.clone(), fs::read(path).ok())).collect()
}

fn assert_refuses(site: &Site, command: &mut Command, data: &Path, cause: &str) -> Result<()> {
    let before = contents(data);
    let stderr = site.path("stderr");
    let status = Process::spawn(command.stderr(File::create(&stderr)?))?.wait(PROMPTLY)?;
    let message = fs::read_to_string(stderr)?;

    assert!(status.code().is_some_and(|code| code != 0), "{status}: {message}");
    assert_eq!(message.lines().count(), 1, "{message}");
    assert!(message.contains(cause), "`{cause}` is not in: {message}");
    let after = contents(data);
    let mut paths = before.keys().chain(after.keys());
    assert_eq!(paths.find(|path| before.get(*path) != after.get(*path)), None, "this was touched");
    Ok(())
}

/// A site whose data folder node 1 has used and left.
fn used_site() -> Result<Site> {
    let site = Site::new()?;
    let (mut node, mut connection) = site.start(&mut site.command(&site.options(1))?)?;
    connection.create_topic("kept", 1)?;
    drop(connection);
    node.terminate(PATIENCE)?;
    Ok(site)
}

#[test]
fn a_mistyped_flag_or_setting_is_named() -> Result<()> {
    // With data and without: a refused node must not create its folder either.
    for site in [used_site()?, Site::new()?] {
        fs::write(site.path("typo.properties"), "num.partitons=3\n")?;
        for (flag, value, cause) in [
            ("lisen", "127.0.0.1:1", "--lisen"),
            ("node-id", "one", "node-id"),
            ("listen", "no-port", "no-port"),
            ("peers", "1:no-equals", "peers"),
            ("set", "num.partitons=3", "num.partitons"),
            ("set", "num.partitions=many", "num.partitions"),
            ("set", "num.partitions=0", "num.partitions"),
            ("set", "num.partitions", "num.partitions"),
            ("config", "typo.properties", "num.partitons"),
            ("config", "absent.properties", "absent.properties"),
        ] {
            let options = [site.options(1), vec![(flag, value.to_owned())]].concat();
            assert_refuses(&site, &mut site.command(&options)?, &site.path("data"), cause)?;
        }
    }
    Ok(())
}

#[test]
fn a_node_that_is_not_among_its_peers_is_refused() -> Result<()> {
    let site = Site::new()?;
    let options = [site.options(1), vec![("node-id", "2".to_owned())]].concat();
    assert_refuses(&site, &mut site.command(&options)?, &site.path("data"), "peers")
}

#[test]
fn a_port_in_use_is_named() -> Result<()> {
    let site = used_site()?;
    for port in [&site.client, &site.peer, &site.api] {
        let _taken = TcpListener::bind(port.address())?;
        assert_refuses(&site, &mut site.command(&site.options(1))?, &site.path("data"), &port.to_string())?;
    }
    Ok(())
}

#[test]
fn a_data_folder_in_use_is_refused() -> Result<()> {
    let (owner, intruder) = (Site::new()?, Site::new()?);
    let data = owner.path("data");
    let (mut node, mut connection) = owner.start(&mut owner.command(&owner.options(1))?)?;
    // Frozen, so that any change to the folder is the intruder's.
    node.freeze()?;
    until("the folder to settle", || Ok((contents(&data) == contents(&data)).then_some(())))?;

    let options = [intruder.options(1), vec![("data-dir", data.display().to_string())]].concat();
    assert_refuses(&intruder, &mut intruder.command(&options)?, &data, "in use")?;
    node.thaw()?;
    connection.create_topic("still-serving", 1).map(drop)
}

#[test]
fn the_data_folder_of_another_node_is_refused() -> Result<()> {
    let site = used_site()?;
    assert_refuses(&site, &mut site.command(&site.options(2))?, &site.path("data"), "node 1")?;
    let (_node, mut connection) = site.start(&mut site.command(&site.options(1))?)?;
    connection.topic("kept").map(drop)
}

#[test]
fn the_data_folder_of_another_cluster_is_refused() {
    on_cluster(Cluster::bailee(3), |cluster| {
        let foreign = used_site()?;
        cluster.kill(1)?;
        let data = cluster.node(1).data_dir().to_owned();
        fs::remove_dir_all(&data)?;
        fs::rename(foreign.path("data"), &data)?;
        assert_refuses(&foreign, cluster.node_mut(1).command_mut(), &data, "cluster")
    });
}
