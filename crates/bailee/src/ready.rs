//! `bailee ready`: a health check for images that have no HTTP client.

use std::time::Duration;

use anyhow::{Context, ensure};

use crate::address::HostPort;

const TIMEOUT: Duration = Duration::from_secs(5);

pub fn run(api: &HostPort) -> anyhow::Result<()> {
    let config = ureq::get(format!("http://{api}/readyz")).config();
    let request = config.proxy(None).http_status_as_error(false).timeout_global(Some(TIMEOUT)).build();
    let mut response = request.call().with_context(|| format!("no node answers at {api}"))?;
    let answer = response.body_mut().read_to_string()?;
    ensure!(response.status().is_success(), "the node is not ready: {}", answer.trim());
    print!("{answer}");
    Ok(())
}
