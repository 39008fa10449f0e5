//! The files of `cluster/`: HAProxy's configuration before plain processes, and the compose files.

mod compose;
mod flows;
mod haproxy;
mod project;
