//! The store through its public API, on a real RocksDB that is closed and opened again.

mod disk;
mod folder;
mod garbage;
mod log;
mod rows;
mod segments;
