//! Sends one frame, and insists that the node answers it properly or hangs up.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bailee_chaos::wire::{Connection, frame};
use bytes::{Buf, Bytes};
use kafka_protocol::messages::{FetchRequest, RequestHeader, ShareFetchRequest};
use kafka_protocol::protocol::{Decodable, Request};

use crate::samples::Sample;
use crate::scene::Scene;

/// With room for a debug build on a busy machine.
const PROMPTLY: Duration = Duration::from_secs(20);
/// The longest wait for records that is sat out.
const SHORT_WAIT_MS: i32 = 50;
/// An ApiVersions request that follows each frame. Its answer shows that the node is done with
/// the frame, even one that needs no answer.
const PROBE: [u8; 10] = *b"\0\x12\0\0PROB\xff\xff";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Served,
    /// With this error code, the first in the response.
    Refused(i16),
    Closed,
    /// The frame wanted no answer, or had become another request than its sample.
    Unread,
}

pub fn exchange(scene: &mut Scene, sample: &Sample, request: &[u8]) -> Result<Outcome> {
    let connection = &mut scene.member.connection;
    connection.set_timeout(PROMPTLY)?;
    let hangs_up = may_wait(request);
    // The node may hang up before all is sent, which the reads below see too.
    let _ = connection.write(&[request, &frame(&PROBE)].concat());
    if hangs_up {
        let _ = connection.finish();
    }
    let (mut responses, is_open) = read_up_to_probe(connection)?;
    if hangs_up || !is_open {
        *connection = scene.queue.connect()?;
    }
    if responses.is_empty() && !is_open {
        return Ok(Outcome::Closed);
    }
    if responses.is_empty() || !is_one_frame(request) || api_of(request) != Some((sample.key, sample.version))
    {
        return Ok(Outcome::Unread);
    }
    ensure!(responses.len() == 1, "one request got {} responses", responses.len());
    let response = responses.remove(0);
    ensure!(response.get(..4) == request.get(8..12), "the response has another correlation id");
    let codes = sample.error_codes(response).context("the response is malformed")?;
    Ok(codes.into_iter().find(|&code| code != 0).map_or(Outcome::Served, Outcome::Refused))
}

/// The responses before the probe's, and whether that one came.
fn read_up_to_probe(connection: &mut Connection) -> Result<(Vec<Bytes>, bool)> {
    let mut responses = Vec::new();
    while let Some(response) = connection.read_frame()? {
        if response.starts_with(&PROBE[4..8]) {
            return Ok((responses, true));
        }
        responses.push(response);
    }
    Ok((responses, false))
}

fn is_one_frame(mut request: &[u8]) -> bool {
    usize::try_from(request.get_i32()) == Ok(request.len())
}

/// Whether the node is right to wait, for more bytes or for records, until the client hangs up.
fn may_wait(request: &[u8]) -> bool {
    let wait_ms = decode(request)
        .map(|fetch: FetchRequest| fetch.max_wait_ms)
        .or_else(|| decode(request).map(|fetch: ShareFetchRequest| fetch.max_wait_ms));
    !is_one_frame(request) || wait_ms.is_some_and(|wait_ms| wait_ms > SHORT_WAIT_MS)
}

fn decode<R: Request>(request: &[u8]) -> Option<R> {
    let (_, version) = api_of(request).filter(|&(key, _)| key == R::KEY)?;
    let mut payload = &request[4..];
    RequestHeader::decode(&mut payload, R::header_version(version)).ok()?;
    R::decode(&mut payload, version).ok()
}

/// The key and the version.
fn api_of(request: &[u8]) -> Option<(i16, i16)> {
    request.get(4..8).map(|mut start| (start.get_i16(), start.get_i16()))
}
