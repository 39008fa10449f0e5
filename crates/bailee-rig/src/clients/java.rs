//! Jars from Maven, and Java programs compiled against them.

use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};

use crate::{cache, run};

pub const KAFKA_VERSION: &str = "4.4.0";

/// Kafka's jars bring no logger of their own. This one writes to standard error.
const LOGGER: &str = "org.slf4j:slf4j-simple:1.7.36";

const COPY_DEPENDENCIES: &str = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies";

/// The stock Java client.
pub fn kafka_clients() -> Result<Classpath> {
    kafka_clients_with(&[])
}

/// The stock Java client and the further `group:artifact:version` coordinates.
pub fn kafka_clients_with(coordinates: &[&str]) -> Result<Classpath> {
    kafka_artifact("kafka-clients", coordinates)
}

/// Apache Kafka's server.
pub fn kafka_server() -> Result<Classpath> {
    kafka_artifact("kafka_2.13", &[])
}

/// Apache Kafka's command-line tools.
pub fn kafka_tools() -> Result<Classpath> {
    kafka_artifact("kafka-tools", &[])
}

fn kafka_artifact(name: &str, others: &[&str]) -> Result<Classpath> {
    let own = format!("org.apache.kafka:{name}:{KAFKA_VERSION}");
    Classpath::resolve(&[&[&own, LOGGER], others].concat())
}

/// Displays as the argument of `java -cp`.
#[derive(Clone, Debug, Hash)]
pub struct Classpath(String);

impl Classpath {
    /// Downloads `group:artifact:version` coordinates and all that they need.
    pub fn resolve(coordinates: &[&str]) -> Result<Self> {
        let pom = pom(coordinates)?;
        let folder = cache::install_once("maven", &pom, |folder| {
            fs::write(folder.join("pom.xml"), &pom)?;
            run(Command::new("mvn").current_dir(folder).args([
                "--batch-mode",
                "--quiet",
                COPY_DEPENDENCIES,
                "-DoutputDirectory=jars",
            ]))?;
            Ok(())
        })?;
        Ok(Self(format!("{}/jars/*", folder.display())))
    }

    /// Compiles the `.java` files in `folder`, and returns this classpath with their classes.
    pub fn compile(&self, folder: impl AsRef<Path>) -> Result<Self> {
        let folder = folder.as_ref();
        let sources = sources_in(folder).with_context(|| format!("reading {}", folder.display()))?;
        let classes = cache::install_once("java", (self, &sources), |classes| {
            run(Command::new("javac")
                .args(["--release", "17", "-encoding", "UTF-8"])
                .args(["-cp", &self.0, "-d"])
                .arg(classes)
                .args(sources.iter().map(|(path, _)| path)))?;
            Ok(())
        })?;
        Ok(Self(format!("{}:{self}", classes.display())))
    }

    /// A command that runs a client program: it starts fast, stays small and logs only warnings.
    pub fn command(&self, main_class: &str) -> Command {
        let options = [
            "-XX:TieredStopAtLevel=1",
            "-XX:+UseSerialGC",
            "-Xms32m",
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
        ];
        self.command_with(&options, main_class)
    }

    /// A command that runs `main_class` with exactly these JVM options.
    pub fn command_with(&self, options: &[&str], main_class: &str) -> Command {
        let mut java = Command::new("java");
        java.args(options).args(["-cp", &self.0, main_class]);
        java
    }
}

impl fmt::Display for Classpath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// Each source's path and text, in a stable order.
fn sources_in(folder: &Path) -> Result<Vec<(PathBuf, String)>> {
    let mut sources = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.extension() == Some("java".as_ref()) {
            let text = fs::read_to_string(&path)?;
            sources.push((path, text));
        }
    }
    sources.sort();
    Ok(sources)
}

fn pom(coordinates: &[&str]) -> Result<String> {
    let mut dependencies = String::new();
    for coordinate in coordinates {
        let [group, artifact, version] = coordinate.split(':').collect::<Vec<_>>()[..] else {
            bail!("`{coordinate}` is not group:artifact:version");
        };
        dependencies += &format!(
            "<dependency><groupId>{group}</groupId><artifactId>{artifact}</artifactId>\
             <version>{version}</version></dependency>"
        );
    }
    Ok(format!(
        "<project><modelVersion>4.0.0</modelVersion>\
         <groupId>bailee</groupId><artifactId>rig</artifactId><version>0</version>\
         <dependencies>{dependencies}</dependencies></project>"
    ))
}
