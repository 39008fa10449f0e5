//! Compiles `proto/` with a pure-Rust compiler, so that building needs no `protoc`.

use std::env;
use std::error::Error;
use std::path::PathBuf;

const ROOT: &str = "../../proto";
const PUBLIC_FILES: [&str; 5] = [
    "bailee/v1/cluster.proto",
    "bailee/v1/dead_letters.proto",
    "bailee/v1/groups.proto",
    "bailee/v1/queue.proto",
    "bailee/v1/topics.proto",
];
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

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={ROOT}");
    let grpc = env::var_os("CARGO_FEATURE_GRPC").is_some();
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
    if grpc { compile_public() } else { Ok(()) }
}

fn compile_public() -> Result<(), Box<dyn Error>> {
    let mut compiler = protox::Compiler::new([ROOT])?;
    compiler.include_imports(true).include_source_info(true).open_files(PUBLIC_FILES)?;
    let descriptors = PathBuf::from(env::var("OUT_DIR")?).join("bailee.v1.bin");
    std::fs::write(descriptors, compiler.encode_file_descriptor_set())?;
    let builder = tonic_prost_build::configure().build_transport(false).bytes(".").btree_map(".");
    Ok(builder.compile_fds(compiler.file_descriptor_set())?)
}
