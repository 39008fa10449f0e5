use anyhow::{Context, Result};
use bailee_chaos::queue::Queue;
use bailee_chaos::wire::{assert_refused, batch, check, frame, produce_request};
use kafka_protocol::ResponseError::UnsupportedVersion;
use kafka_protocol::messages::{ApiKey, ApiVersionsResponse};
use kafka_protocol::protocol::Encodable;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::{impatient_connection, survives};

/// Asserts that the node hangs up on `bytes` by itself.
fn assert_closes(queue: &Queue, what: &str, bytes: &[u8]) -> Result<()> {
    let mut connection = impatient_connection(queue)?;
    // The node may hang up before all is written, which the read below sees too.
    let _ = connection.write(bytes);
    assert_eq!(connection.read_frame().context(what.to_owned())?, None, "{what} was answered");
    Ok(())
}

fn request(queue: &Queue, key: i16, version: i16, header_version: i16, body: &[u8]) -> Result<Vec<u8>> {
    Ok(frame(&[&queue.connect()?.header(key, version, header_version)?, body].concat()))
}

#[test]
fn garbage_closes_the_connection() {
    survives(|queue| {
        assert_closes(queue, "HTTP", b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")?;
        let mut random = StdRng::seed_from_u64(932);
        for length in (0..12).chain([100, 10_000]) {
            let noise: Vec<u8> = (0..length).map(|_| random.random()).collect();
            assert_closes(queue, &format!("{length} bytes of noise"), &frame(&noise))?;
        }
        Ok(())
    });
}

#[test]
fn an_oversized_or_negative_frame_closes_the_connection() {
    survives(|queue| {
        for length in [i32::MAX, 200 << 20, -1, i32::MIN] {
            assert_closes(queue, &format!("a frame of {length} bytes"), &length.to_be_bytes())?;
        }
        Ok(())
    });
}

#[test]
fn a_produce_cut_short_at_any_byte_stores_nothing() {
    survives(|queue| {
        let mut body = Vec::new();
        produce_request(&queue.topic, 0, batch::plain(&["cut"])).encode(&mut body, 9)?;
        let whole = request(queue, ApiKey::Produce as i16, 9, 2, &body)?;
        for cut in 4..whole.len() {
            assert_closes(queue, &format!("a request cut at {cut}"), &frame(&whole[4..cut]))?;

            let mut connection = impatient_connection(queue)?;
            connection.write(&whole[..cut])?;
            connection.finish()?;
            assert_eq!(connection.read_frame()?, None, "a frame cut at {cut} was answered");
        }
        Ok(())
    });
}

#[test]
fn frames_that_never_arrive_cost_no_memory_and_block_nobody() {
    survives(|queue| {
        let mut stalled = Vec::new();
        for _ in 0..50 {
            let mut connection = queue.connect()?;
            let header = connection.header(ApiKey::Produce as i16, 9, 2)?;
            connection.write(&[&(90_i32 << 20).to_be_bytes(), &header[..]].concat())?;
            stalled.push(connection);
        }
        let other = Queue::open(queue.node, &queue.topic.name)?;
        assert_eq!(other.join()?.poll()?, []);
        Ok(())
    });
}

#[test]
fn an_unknown_key_or_version_closes_the_connection() {
    survives(|queue| {
        let (metadata, share_fetch) = (ApiKey::Metadata as i16, ApiKey::ShareFetch as i16);
        for (key, version) in [(9999, 0), (-1, 0), (metadata, 99), (metadata, -1), (share_fetch, 0)] {
            assert_closes(
                queue,
                &format!("key {key} v{version}"),
                &request(queue, key, version, 2, &[0; 32])?,
            )?;
        }
        Ok(())
    });
}

#[test]
fn a_future_api_versions_is_told_which_versions_to_use() {
    survives(|queue| {
        let mut connection = impatient_connection(queue)?;
        let header = connection.header(ApiKey::ApiVersions as i16, 99, 2)?;
        connection.write(&frame(&header))?;
        let response: ApiVersionsResponse = connection.receive(0)?;
        assert_refused(check(response.error_code), UnsupportedVersion);
        assert!(response.api_keys.iter().any(|api| api.api_key == ApiKey::ApiVersions as i16));
        Ok(())
    });
}

#[test]
fn a_huge_claimed_array_closes_the_connection() {
    survives(|queue| {
        let (metadata, produce) = (ApiKey::Metadata as i16, ApiKey::Produce as i16);
        assert_closes(queue, "an array", &request(queue, metadata, 4, 1, &i32::MAX.to_be_bytes())?)?;
        assert_closes(
            queue,
            "a compact array",
            &request(queue, metadata, 12, 2, &[0xff, 0xff, 0xff, 0xff, 0x07])?,
        )?;

        // A claim that the frame's length does not give away: one topic for each byte that follows.
        let topics = 20 << 20;
        let mut body = [&[0xff, 0xff, 0, 1, 0, 0, 0, 0][..], &(topics as i32).to_be_bytes()].concat();
        body.resize(body.len() + topics, 0);
        assert_closes(queue, "a padded array", &request(queue, produce, 3, 1, &body)?)
    });
}
