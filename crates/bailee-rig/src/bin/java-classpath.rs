//! Prints the classpath for the Maven coordinates given, or for the stock Kafka client.

use anyhow::Result;
use bailee_rig::java::{self, Classpath};

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let coordinates: Vec<_> = arguments.iter().map(String::as_str).collect();
    let classpath = match coordinates[..] {
        [] => java::kafka_clients()?,
        _ => Classpath::resolve(&coordinates)?,
    };
    println!("{classpath}");
    Ok(())
}
