//! Prints the classpath of the stock Kafka client and the Maven coordinates given, or with `--only`,
//! of those alone.

use anyhow::Result;
use bailee_rig::java::{self, Classpath};

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let coordinates: Vec<_> = arguments.iter().map(String::as_str).collect();
    let classpath = match coordinates[..] {
        ["--only", ..] => Classpath::resolve(&coordinates[1..])?,
        _ => java::kafka_clients_with(&coordinates)?,
    };
    println!("{classpath}");
    Ok(())
}
