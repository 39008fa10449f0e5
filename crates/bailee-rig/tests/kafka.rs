use std::net::TcpStream;

use bailee_rig::Cluster;

#[test]
fn a_killed_node_comes_back_on_its_port_and_leaves_nothing_behind() {
    let mut cluster = Cluster::kafka(1).launch().unwrap();
    let address = cluster.node(1).address();
    assert!(TcpStream::connect(address).is_ok());

    cluster.kill(1).unwrap();
    assert!(TcpStream::connect(address).is_err());

    cluster.start(1).unwrap();
    assert!(!cluster.node(1).is_ready(), "misled by the first run's log");
    cluster.wait_ready(1).unwrap();
    assert!(TcpStream::connect(address).is_ok());

    let root = cluster.root().to_owned();
    drop(cluster);
    assert!(TcpStream::connect(address).is_err());
    assert!(!root.exists());
}

#[test]
fn a_node_that_cannot_start_is_reported_with_its_log() {
    let mut cluster = Cluster::kafka(1).build().unwrap();
    cluster.node_mut(1).command_mut().arg("--no-such-flag");
    cluster.start(1).unwrap();
    let error = cluster.wait_ready(1).unwrap_err();
    assert!(error.to_string().contains("no-such-flag"), "{error}");
}
