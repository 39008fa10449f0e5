//! Where options come from. A flag beats a variable, and a variable beats the config file.

use std::path::{Path, PathBuf};
use std::{env, fs};

use bailee_broker::Settings;
use clap::Args;
use java_properties::{LineContent, PropertiesIter};

use crate::options::Options;

pub const HELP: &str = "\
Each flag and setting can also be a line of the config file (node-id=1, num.partitions=3) or a
variable (BAILEE_NODE_ID=1, BAILEE_NUM_PARTITIONS=3). A flag beats a variable, which beats the file.

Example, for the first of three nodes:
  bailee serve --node-id 1 --data-dir data/1 --listen 127.0.0.1:19092 --api-listen 127.0.0.1:19094 \\
      --peers 1=127.0.0.1:19093,2=127.0.0.1:29093,3=127.0.0.1:39093";

const VARIABLE_PREFIX: &str = "BAILEE_";
const CONFIG_VARIABLE: &str = "BAILEE_CONFIG";
/// A name this few edits from a known one is taken for a typing mistake.
const MAX_TYPOS: usize = 2;

#[derive(Args)]
pub struct Flags {
    /// This node's number, below 1000 [default: 1]
    #[arg(long, value_name = "N")]
    node_id: Option<String>,
    /// Where the node keeps everything [default: ./bailee-data]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<String>,
    /// For Kafka clients [default: 127.0.0.1:9092]
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<String>,
    /// Where Kafka clients are told to reach this node [default: as --listen]
    #[arg(long, value_name = "HOST:PORT")]
    advertise: Option<String>,
    /// For Kafka clients on a second network, such as other containers [default: none]
    #[arg(long, value_name = "HOST:PORT")]
    internal_listen: Option<String>,
    /// Where those clients are told to reach this node [default: as --internal-listen]
    #[arg(long, value_name = "HOST:PORT")]
    internal_advertise: Option<String>,
    /// For the other nodes [default: 127.0.0.1, on this node's port in --peers or else 9093]
    #[arg(long, value_name = "HOST:PORT")]
    peer_listen: Option<String>,
    /// For gRPC, the command line and health checks [default: 127.0.0.1:9094]
    #[arg(long, value_name = "HOST:PORT")]
    api_listen: Option<String>,
    /// Where native clients fail over to this node [default: as --api-listen]
    #[arg(long, value_name = "HOST:PORT")]
    api_advertise: Option<String>,
    /// The same for those on the second network [default: the host of --internal-advertise]
    #[arg(long, value_name = "HOST:PORT")]
    internal_api_advertise: Option<String>,
    /// Every founding node's peer address, this one's too [default: this node alone]
    #[arg(long, value_name = "ID=HOST:PORT,...")]
    peers: Option<String>,
    /// error, warn, info, debug or trace [default: info]
    #[arg(long, value_name = "LEVEL")]
    log_level: Option<String>,
    /// A broker setting, by its Kafka name. May be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// A file of KEY=VALUE lines, in the format of Kafka's server.properties
    #[arg(long, value_name = "FILE", env = CONFIG_VARIABLE)]
    config: Option<PathBuf>,
}

/// One value, and where it was given.
struct Given {
    origin: String,
    name: String,
    value: String,
}

pub fn gather(flags: Flags) -> Result<Options, String> {
    let from_file = flags.config.as_deref().map(from_file).transpose()?.unwrap_or_default();
    let mut options = Options::default();
    for Given { origin, name, value } in
        from_file.into_iter().chain(from_variables()?).chain(from_flags(flags)?)
    {
        options.set(&name, &value).map_err(|problem| match closest(&name, known_names()) {
            Some(known) if known != name => format!("{origin}: {problem}; did you mean {known}?"),
            _ => format!("{origin}: {problem}"),
        })?;
    }
    options.check()?;
    Ok(options)
}

fn from_file(path: &Path) -> Result<Vec<Given>, String> {
    let bytes =
        fs::read(path).map_err(|error| format!("cannot read config file {}: {error}", path.display()))?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        return Err(format!("config file {} is not UTF-8 text", path.display()));
    }
    let mut given = Vec::new();
    for line in PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8) {
        let line = line.map_err(|error| format!("config file {}: {error}", path.display()))?;
        let origin = format!("{} line {}", path.display(), line.line_number());
        if let LineContent::KVPair(name, value) = line.consume_content() {
            given.push(Given { origin, name, value });
        }
    }
    Ok(given)
}

/// Other programs also set variables with this prefix, as Kubernetes does for a service named
/// bailee. So an unknown one is refused only if it looks like a mistyped option.
fn from_variables() -> Result<Vec<Given>, String> {
    let mut given = Vec::new();
    for (variable, value) in env::vars_os() {
        let Some(variable) = variable.to_str().filter(|variable| variable.starts_with(VARIABLE_PREFIX))
        else {
            continue;
        };
        if let Some(name) = known_names().find(|name| variable_for(name) == variable) {
            let value = value.into_string().map_err(|_| format!("{variable} is not UTF-8 text"))?;
            given.push(Given { origin: variable.to_owned(), name, value });
        } else if let Some(known) =
            closest(variable, known_names().map(|name| variable_for(&name)).chain([CONFIG_VARIABLE.into()]))
            && known != variable
        {
            return Err(format!("{variable} is not an option; did you mean {known}?"));
        }
    }
    Ok(given)
}

fn from_flags(flags: Flags) -> Result<Vec<Given>, String> {
    let Flags {
        node_id,
        data_dir,
        listen,
        advertise,
        internal_listen,
        internal_advertise,
        peer_listen,
        api_listen,
        api_advertise,
        internal_api_advertise,
        peers,
        log_level,
        set,
        config: _,
    } = flags;
    let values = [
        node_id,
        data_dir,
        listen,
        advertise,
        internal_listen,
        internal_advertise,
        peer_listen,
        api_listen,
        api_advertise,
        internal_api_advertise,
        peers,
        log_level,
    ];
    let named = Options::FLAGS.into_iter().zip(values).filter_map(|(name, value)| {
        Some(Ok(Given { origin: format!("--{name}"), name: name.into(), value: value? }))
    });
    let settings = set.iter().map(|setting| {
        let (name, value) =
            setting.split_once('=').ok_or_else(|| format!("--set: {setting:?} is not KEY=VALUE"))?;
        Ok(Given { origin: "--set".into(), name: name.trim().into(), value: value.into() })
    });
    settings.chain(named).collect()
}

fn known_names() -> impl Iterator<Item = String> {
    Options::FLAGS.into_iter().map(String::from).chain(Settings::names())
}

fn variable_for(name: &str) -> String {
    format!("{VARIABLE_PREFIX}{}", name.trim_start_matches("bailee.").replace(['.', '-'], "_").to_uppercase())
}

fn closest(typed: &str, known: impl Iterator<Item = String>) -> Option<String> {
    let by_distance = known.map(|known| (strsim::damerau_levenshtein(typed, &known), known));
    by_distance.min().filter(|&(distance, _)| distance <= MAX_TYPOS).map(|(_, known)| known)
}
