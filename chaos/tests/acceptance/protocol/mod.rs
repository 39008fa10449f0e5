//! The wire protocol, one request at a time.

mod any_node;
mod assignors;
mod fetch;
mod hard_cases;
mod idempotence;
mod limits;
mod locks;
mod membership;
mod record_states;
mod sessions;
mod settings;
mod start_offsets;
mod versions;
