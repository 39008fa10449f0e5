//! `bailee ready`: a health check for images that have no HTTP client.

use std::time::Duration;

use anyhow::{Context, ensure};
use serde_json::json;

use crate::cli::Output;

const TIMEOUT: Duration = Duration::from_secs(5);

/// Each of the servers must be ready.
pub fn run(servers: &str, out: Output) -> anyhow::Result<()> {
    servers.split(',').try_for_each(|api| ask(api.trim().trim_start_matches("http://")))?;
    out.report("ready", &json!({"ready": true}))
}

pub fn ask(api: &str) -> anyhow::Result<()> {
    let config = ureq::get(format!("http://{api}/readyz")).config();
    let request = config.proxy(None).http_status_as_error(false).timeout_global(Some(TIMEOUT)).build();
    let mut response = request.call().with_context(|| format!("no node answers at {api}"))?;
    let answer = response.body_mut().read_to_string()?;
    ensure!(response.status().is_success(), "the node is not ready: {}", answer.trim());
    Ok(())
}
