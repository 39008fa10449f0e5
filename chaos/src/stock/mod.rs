//! Unmodified Kafka clients, each wrapped in a program of `clients/`.

mod crew;
mod event;
mod flow;
mod launcher;
mod placement;
mod program;
mod tally;
mod traffic;

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Result, anyhow};
use bailee_rig::{go, java, python};

use crate::queue::Queue;

pub use crew::{Crew, Mode};
pub use event::Event;
pub use flow::{Flow, Trip};
pub use launcher::Launcher;
pub use placement::{id_at_home, leaders};
pub use program::Program;
pub use tally::{Hold, Tally};
pub use traffic::Traffic;

const CLIENTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/clients");

/// Go takes longer to find that it is up to date than the program takes to start.
static GO_PROGRAM: LazyLock<Result<PathBuf>> = LazyLock::new(|| go::build(format!("{CLIENTS}/go")));

#[derive(Clone, Copy, Debug)]
pub enum Client {
    Java,
    Python,
    Go,
}

/// Declares the tests `java`, `python` and `go` in a module named after a `fn(Client)`.
#[macro_export]
macro_rules! for_each_client {
    ($scenario:ident) => {
        mod $scenario {
            use $crate::stock::Client;

            #[test]
            fn java() {
                super::$scenario(Client::Java);
            }

            #[test]
            fn python() {
                super::$scenario(Client::Python);
            }

            #[test]
            fn go() {
                super::$scenario(Client::Go);
            }
        }
    };
}

impl Client {
    /// Starts a producer; with `acks` of `all` it is idempotent.
    pub fn producer(self, bootstrap: &str, topic: &str, acks: &str, codec: &str) -> Result<Program> {
        self.producer_as(bootstrap, "producer", topic, acks, codec)
    }

    /// Like [`Self::producer`], with a client id.
    pub fn producer_as(
        self,
        bootstrap: &str,
        id: &str,
        topic: &str,
        acks: &str,
        codec: &str,
    ) -> Result<Program> {
        Program::spawn(self.command()?.args(["produce", bootstrap, id, topic, acks, codec]))
    }

    /// Starts a share consumer of `queue`; `options` are the command line's, from the mode on.
    pub fn consumer(self, bootstrap: &str, id: &str, queue: &Queue, options: &[&str]) -> Result<Program> {
        Program::spawn(
            self.command()?.args(["consume", bootstrap, id, &queue.topic.name, &queue.group]).args(options),
        )
    }

    /// Done on first use anyway, but that needs a package registry within reach.
    pub fn install(self) -> Result<()> {
        self.command().map(drop)
    }

    fn command(self) -> Result<Command> {
        match self {
            Self::Java => Ok(java::kafka_clients()?.compile(format!("{CLIENTS}/java"))?.command("Client")),
            Self::Python => python::command(format!("{CLIENTS}/python/client.py")),
            Self::Go => Ok(Command::new(GO_PROGRAM.as_ref().map_err(|error| anyhow!("{error:#}"))?)),
        }
    }
}

/// Makes one call with Java's admin client and returns the lines it printed.
pub fn java_admin(bootstrap: &str, call: &[&str]) -> Result<Vec<String>> {
    let output = bailee_rig::run(Client::Java.command()?.args(["admin", bootstrap, "admin"]).args(call))?;
    Ok(output.lines().map(str::to_owned).collect())
}
