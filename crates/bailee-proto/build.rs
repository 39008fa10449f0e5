//! Compiles `proto/` with a pure-Rust compiler, so that building needs no `protoc`.

const ROOT: &str = "../../proto";
const FILES: [&str; 2] = ["bailee/cluster/peer.proto", "bailee/cluster/rows.proto"];
const ORDERED: [&str; 13] = [
    "NodeId",
    "ReplicaId",
    "CoordinatorId",
    "TopicId",
    "PartitionId",
    "GroupId",
    "HolderId",
    "Position",
    "BatchId",
    "MemberKey",
    "WindowKey",
    "OutboxKey",
    "CopyPlace",
];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed={ROOT}");
    let grpc = std::env::var_os("CARGO_FEATURE_GRPC").is_some();
    let mut builder = tonic_prost_build::configure()
        .build_client(grpc)
        .build_server(grpc)
        .build_transport(false)
        .bytes(".")
        .btree_map(".");
    for name in ORDERED {
        builder = builder.type_attribute(format!(".bailee.cluster.{name}"), "#[derive(PartialOrd, Ord)]");
    }
    builder.compile_fds(protox::compile(FILES, [ROOT])?)?;
    Ok(())
}
