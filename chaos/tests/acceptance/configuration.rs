//! Flags, variables and the configuration file.

use std::fs;
use std::net::TcpStream;

use anyhow::Result;
use bailee_chaos::wire::Connection;

use crate::serve::Site;

fn node_ids(connection: &mut Connection) -> Result<Vec<i32>> {
    let mut ids: Vec<_> = connection.metadata()?.brokers.iter().map(|broker| *broker.node_id).collect();
    ids.sort();
    Ok(ids)
}

fn default_partitions(connection: &mut Connection) -> Result<i32> {
    Ok(connection.create_topic("sized-by-default", -1)?.partitions)
}

/// Checks all that [`Site::options`] sets for node 7, and two further choices.
fn assert_configured(site: &Site, connection: &mut Connection) -> Result<()> {
    assert_eq!(node_ids(connection)?, [7, 1000]);
    assert!(site.path("data").is_dir() && !site.path("bailee-data").exists());
    TcpStream::connect(site.peer.address())?;
    TcpStream::connect(site.api.address())?;
    assert_eq!(connection.home()?, advertised(site));
    assert_eq!(default_partitions(connection)?, 6);
    Ok(())
}

/// Another name for the client port, to tell `advertise` from `listen`.
fn advertised(site: &Site) -> String {
    format!("localhost:{}", site.client.address().port())
}

fn options(site: &Site) -> Vec<(&'static str, String)> {
    [site.options(7), vec![("advertise", advertised(site))]].concat()
}

#[test]
fn flags_configure_a_node() -> Result<()> {
    let site = Site::new()?;
    let (_node, mut connection) =
        site.start(site.command(&options(&site))?.args(["--set", "num.partitions=6"]))?;
    assert_configured(&site, &mut connection)
}

#[test]
fn variables_configure_a_node() -> Result<()> {
    let site = Site::new()?;
    let mut command = site.command(&[])?;
    for (name, value) in options(&site) {
        command.env(format!("BAILEE_{}", name.to_uppercase().replace('-', "_")), value);
    }
    let (_node, mut connection) = site.start(command.env("BAILEE_NUM_PARTITIONS", "6"))?;
    assert_configured(&site, &mut connection)
}

#[test]
fn a_file_named_by_flag_or_variable_configures_a_node() -> Result<()> {
    for by_flag in [true, false] {
        let site = Site::new()?;
        let lines: String = options(&site).iter().map(|(name, value)| format!("{name}={value}\n")).collect();
        let file = site.path("bailee.properties");
        fs::write(&file, format!("# A comment\n\n{lines}num.partitions = 6\n"))?;
        let mut command = site.command(&[])?;
        if by_flag {
            command.arg("--config").arg(&file);
        } else {
            command.env("BAILEE_CONFIG", &file);
        }
        let (_node, mut connection) = site.start(&mut command)?;
        assert_configured(&site, &mut connection)?;
    }
    Ok(())
}

#[test]
fn a_flag_beats_a_variable_and_a_variable_beats_the_file() -> Result<()> {
    for (with_flags, winner) in [(true, 4), (false, 3)] {
        let site = Site::new()?;
        fs::write(site.path("bailee.properties"), "node-id=2\nnum.partitions=2\n")?;
        let mut options = site.options(winner as u32);
        options.retain(|(name, _)| *name != "node-id");
        let mut command = site.command(&options)?;
        command.args(["--config", "bailee.properties"]);
        command.envs([("BAILEE_NODE_ID", "3"), ("BAILEE_NUM_PARTITIONS", "3")]);
        if with_flags {
            command.args(["--node-id", "4", "--set", "num.partitions=4"]);
        }
        let (_node, mut connection) = site.start(&mut command)?;
        assert_eq!(node_ids(&mut connection)?, [winner, 1000]);
        assert_eq!(default_partitions(&mut connection)?, winner);
    }
    Ok(())
}

#[test]
fn a_node_given_only_its_ports_is_a_cluster_of_one_in_bailee_data() -> Result<()> {
    let site = Site::new()?;
    let mut options = site.options(1);
    options.retain(|(name, _)| name.ends_with("listen"));
    let (_node, mut connection) = site.start(&mut site.command(&options)?)?;
    assert_eq!(node_ids(&mut connection)?, [1, 1000]);
    assert!(site.path("bailee-data").is_dir());
    Ok(())
}
