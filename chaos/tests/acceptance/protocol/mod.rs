//! The wire protocol, one request at a time.

mod any_node;
mod fetch;
mod idempotence;
mod locks;
mod membership;
mod record_states;
mod sessions;
mod settings;
mod versions;
