//! Framing and correlation.

use std::any::type_name;
use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use kafka_protocol::messages::{RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request};

use super::text;
use crate::wait::PATIENCE;

/// One TCP connection to one node.
#[derive(Debug)]
pub struct Connection {
    stream: TcpStream,
    client_id: String,
    correlation_id: i32,
}

/// Prefixes `payload` with its length.
pub fn frame(payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as i32).to_be_bytes(), payload].concat()
}

impl Connection {
    pub fn open(node: SocketAddr) -> Result<Self> {
        Self::open_as(node, "raw")
    }

    pub fn open_as(node: SocketAddr, client_id: &str) -> Result<Self> {
        let stream = TcpStream::connect(node).with_context(|| format!("connecting to {node}"))?;
        stream.set_nodelay(true)?;
        let connection = Self { stream, client_id: client_id.to_owned(), correlation_id: 0 };
        connection.set_timeout(PATIENCE)?;
        Ok(connection)
    }

    pub fn set_timeout(&self, timeout: Duration) -> Result<()> {
        self.stream.set_read_timeout(Some(timeout))?;
        Ok(self.stream.set_write_timeout(Some(timeout))?)
    }

    /// Sends `request` and decodes its response, all of it.
    pub fn call<R: Request>(&mut self, version: i16, request: &R) -> Result<R::Response> {
        self.send(version, request)
            .and_then(|()| self.receive(version))
            .with_context(|| format!("{} v{version}", type_name::<R>()))
    }

    /// Like [`Self::call`], with the time from the request's first byte to the response's last.
    pub fn timed_call<R: Request>(&mut self, version: i16, request: &R) -> Result<(R::Response, Duration)> {
        let request = frame(&self.encode(version, request)?);
        let start = Instant::now();
        self.write(&request)?;
        let response = self.read_frame()?;
        let took = start.elapsed();
        Ok((self.decode(version, response)?, took))
    }

    pub fn send<R: Request>(&mut self, version: i16, request: &R) -> Result<()> {
        let payload = self.encode(version, request)?;
        Ok(self.write(&frame(&payload))?)
    }

    /// The next request with its header, not yet framed.
    pub fn encode<R: Request>(&mut self, version: i16, request: &R) -> Result<Vec<u8>> {
        let mut payload = self.header(R::KEY, version, R::header_version(version))?;
        request.encode(&mut payload, version)?;
        Ok(payload)
    }

    /// Decodes the response to the latest request.
    pub fn receive<R: Decodable + HeaderVersion>(&mut self, version: i16) -> Result<R> {
        let response = self.read_frame()?;
        self.decode(version, response)
    }

    fn decode<R: Decodable + HeaderVersion>(&self, version: i16, frame: Option<Bytes>) -> Result<R> {
        let mut payload = frame.context("the node closed the connection")?;
        let header = ResponseHeader::decode(&mut payload, R::header_version(version))?;
        ensure!(header.correlation_id == self.correlation_id, "the response is to another request");
        let response = R::decode(&mut payload, version)?;
        ensure!(payload.is_empty(), "{} bytes follow the response", payload.len());
        Ok(response)
    }

    /// The header of the next request, for a body written by hand.
    pub fn header(&mut self, key: i16, version: i16, header_version: i16) -> Result<Vec<u8>> {
        self.correlation_id += 1;
        let mut header = Vec::new();
        RequestHeader::default()
            .with_request_api_key(key)
            .with_request_api_version(version)
            .with_correlation_id(self.correlation_id)
            .with_client_id(Some(text(&self.client_id)))
            .encode(&mut header, header_version)?;
        Ok(header)
    }

    pub fn write(&mut self, bytes: &[u8]) -> std::io::Result<()> {
        self.stream.write_all(bytes)
    }

    /// Tells the node that nothing more will come, and keeps listening.
    pub fn finish(&self) -> Result<()> {
        Ok(self.stream.shutdown(Shutdown::Write)?)
    }

    /// The next frame, or `None` if the node closed the connection instead.
    pub fn read_frame(&mut self) -> Result<Option<Bytes>> {
        let mut length = [0; 4];
        if let Err(error) = self.stream.read_exact(&mut length) {
            return match error.kind() {
                ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset => Ok(None),
                _ => Err(error).context("the node neither answered nor closed the connection"),
            };
        }
        let mut payload = vec![0; usize::try_from(i32::from_be_bytes(length))?];
        self.stream.read_exact(&mut payload)?;
        Ok(Some(payload.into()))
    }
}
