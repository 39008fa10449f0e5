//! Commands, stored rows and peer messages, each defined once in `proto/`.

mod calls;
mod ids;
mod partition_set;
mod ranges;

#[allow(clippy::large_enum_variant, reason = "generated")]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/bailee.cluster.rs"));
}

pub use calls::{Answer, Call};
pub use generated::*;
