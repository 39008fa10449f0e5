//! A `Produce` request whose records are encoded as they are queued.
//!
//! Protobuf messages can be joined by putting their bytes together. So a record's memory is let go at
//! once, and a retry costs no copy of each.

use bailee_proto::v1::{NewRecord, ProduceRequest, ProduceResponse};
use bytes::{BufMut, Bytes};
use prost::Message;
use tonic::client::Grpc;
use tonic::codec::{Codec, EncodeBuf, Encoder};
use tonic::codegen::http::uri::PathAndQuery;
use tonic::transport::Channel;
use tonic::{Request, Response, Status};
use tonic_prost::{ProstCodec, ProstDecoder};

const PATH: PathAndQuery = PathAndQuery::from_static("/bailee.v1.QueueService/Produce");
/// The number of `ProduceRequest.records`.
const RECORDS_FIELD: u8 = 2;
const LENGTH_DELIMITED: u8 = 2;

struct Joined;

pub(crate) fn push_record(records: &mut Vec<u8>, record: &NewRecord) {
    records.push(RECORDS_FIELD << 3 | LENGTH_DELIMITED);
    record.encode_length_delimited(records).expect("a Vec has room");
}

/// `rest` has the request's other fields.
pub(crate) async fn produce(
    channel: Channel,
    rest: ProduceRequest,
    records: Bytes,
) -> Result<Response<ProduceResponse>, Status> {
    let mut grpc = Grpc::new(channel);
    grpc.ready().await.map_err(|error| Status::from_error(error.into()))?;
    grpc.unary(Request::new([rest.encode_to_vec().into(), records]), PATH, Joined).await
}

impl Codec for Joined {
    type Encode = [Bytes; 2];
    type Decode = ProduceResponse;
    type Encoder = Self;
    type Decoder = ProstDecoder<ProduceResponse>;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self::Decoder {
        ProstCodec::<(), _>::default().decoder()
    }
}

impl Encoder for Joined {
    type Item = [Bytes; 2];
    type Error = Status;

    fn encode(&mut self, parts: Self::Item, out: &mut EncodeBuf) -> Result<(), Status> {
        parts.iter().for_each(|part| out.put_slice(part));
        Ok(())
    }
}
