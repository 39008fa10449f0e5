//! Commands, stored rows, peer messages and the public API, each defined once in `proto/`.

mod calls;
mod ids;
mod partition_set;
mod ranges;

#[allow(clippy::large_enum_variant, reason = "generated")]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/bailee.cluster.rs"));
}

/// The public gRPC API.
#[cfg(feature = "grpc")]
pub mod v1 {
    include!(concat!(env!("OUT_DIR"), "/bailee.v1.rs"));

    /// An encoded `FileDescriptorSet`, for server reflection.
    pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/bailee.v1.bin"));
}

pub use calls::{Answer, Call};
pub use generated::*;
