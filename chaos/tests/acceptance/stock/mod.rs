//! Unmodified clients on three nodes.

mod consuming;
mod java_admin;
mod producing;
