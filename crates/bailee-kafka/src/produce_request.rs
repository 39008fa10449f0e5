//! Decoding a Produce request, versions 3 to 13.
//!
//! The generated decoder reserves a struct for each element that an array claims, up to one per
//! remaining byte. For the one request that may be 100 MB long, that is gigabytes. This decoder
//! limits the count, and keeps batches as slices of the frame.

use anyhow::{Context, Result, ensure};
use bytes::{Buf, Bytes};
use kafka_protocol::messages::ProduceRequest;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::protocol::StrBytes;
use uuid::Uuid;

/// Topics and partitions together.
const MAX_ELEMENTS: usize = 50_000;
const MAX_UNUSED_BYTES: usize = 4096;
const FIRST_FLEXIBLE_VERSION: i16 = 9;
pub(crate) const FIRST_VERSION_BY_ID: i16 = 13;

pub(crate) fn decode(body: Bytes, version: i16) -> Result<ProduceRequest> {
    let mut body = Body { bytes: body, flexible: version >= FIRST_FLEXIBLE_VERSION, elements: 0, skipped: 0 };
    let mut request = ProduceRequest::default()
        .with_transactional_id(body.string()?.map(Into::into))
        .with_acks(body.bytes.try_get_i16()?)
        .with_timeout_ms(body.bytes.try_get_i32()?);
    for _ in 0..body.count()? {
        let mut topic = TopicProduceData::default();
        if version >= FIRST_VERSION_BY_ID {
            topic.topic_id = Uuid::from_u128(body.bytes.try_get_u128()?);
        } else {
            topic.name = body.string()?.context("a null topic name")?.into();
        }
        for _ in 0..body.count()? {
            let partition = PartitionProduceData::default().with_index(body.bytes.try_get_i32()?);
            let length = body.length(Buf::try_get_i32)?;
            topic
                .partition_data
                .push(partition.with_records(length.map(|length| body.take(length)).transpose()?));
            body.skip_tagged_fields()?;
        }
        request.topic_data.push(topic);
        body.skip_tagged_fields()?;
    }
    body.skip_tagged_fields()?;
    // A batch that is kept in memory keeps its whole request there.
    ensure!(body.bytes.len() + body.skipped <= MAX_UNUSED_BYTES, "more than {MAX_UNUSED_BYTES} unused bytes");
    Ok(request)
}

struct Body {
    bytes: Bytes,
    flexible: bool,
    elements: usize,
    skipped: usize,
}

impl Body {
    fn varint(&mut self) -> Result<usize> {
        Ok(prost::decode_length_delimiter(&mut self.bytes)?)
    }

    /// None for a null. `fixed` reads it where the version is not flexible.
    fn length<N: TryInto<usize>>(
        &mut self,
        fixed: fn(&mut Bytes) -> Result<N, bytes::TryGetError>,
    ) -> Result<Option<usize>> {
        Ok(if self.flexible {
            self.varint()?.checked_sub(1)
        } else {
            fixed(&mut self.bytes)?.try_into().ok()
        })
    }

    fn count(&mut self) -> Result<usize> {
        let count = self.length(Buf::try_get_i32)?.context("a null array")?;
        self.charge(count)
    }

    fn charge(&mut self, count: usize) -> Result<usize> {
        self.elements = self.elements.saturating_add(count);
        ensure!(self.elements <= MAX_ELEMENTS, "more than {MAX_ELEMENTS} topics and partitions");
        Ok(count)
    }

    fn take(&mut self, length: usize) -> Result<Bytes> {
        ensure!(length <= self.bytes.len(), "a field runs past the end");
        Ok(self.bytes.split_to(length))
    }

    fn string(&mut self) -> Result<Option<StrBytes>> {
        let Some(length) = self.length(Buf::try_get_i16)? else { return Ok(None) };
        ensure!(length <= i16::MAX as usize, "a string of {length} bytes");
        Ok(Some(StrBytes::from_utf8(self.take(length)?)?))
    }

    fn skip_tagged_fields(&mut self) -> Result<()> {
        let count = if self.flexible { self.varint()? } else { 0 };
        for _ in 0..self.charge(count)? {
            let (_tag, length) = (self.varint()?, self.varint()?);
            self.skipped += self.take(length)?.len();
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use bytes::BytesMut;
    use kafka_protocol::protocol::Encodable;
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    type Topics = Vec<(String, u128, Vec<(i32, Option<Vec<u8>>)>)>;

    fn topics() -> impl Strategy<Value = Topics> {
        vec(
            (
                "[a-zé]{0,9}",
                any::<u128>(),
                vec((any::<i32>(), prop::option::of(vec(any::<u8>(), 0..200))), 0..4),
            ),
            0..4,
        )
    }

    fn request(topics: Topics, version: i16) -> (ProduceRequest, BytesMut) {
        let topics = topics.into_iter().map(|(name, id, partitions)| {
            let partitions = partitions.into_iter().map(|(index, records)| {
                PartitionProduceData::default().with_index(index).with_records(records.map(Bytes::from))
            });
            let topic = TopicProduceData::default().with_partition_data(partitions.collect());
            match version {
                FIRST_VERSION_BY_ID => topic.with_topic_id(Uuid::from_u128(id)),
                _ => topic.with_name(StrBytes::from(name).into()),
            }
        });
        let request =
            ProduceRequest::default().with_acks(-1).with_timeout_ms(7).with_topic_data(topics.collect());
        let mut bytes = BytesMut::new();
        request.encode(&mut bytes, version).unwrap();
        (request, bytes)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(932), failure_persistence: None, ..Default::default() })]

        #[test]
        fn reads_what_the_generated_encoder_writes(topics in topics(), version in 3..=13i16) {
            let (request, bytes) = request(topics, version);
            prop_assert_eq!(decode(bytes.freeze(), version).unwrap(), request);
        }

        #[test]
        fn refuses_every_truncation(topics in topics(), version in 3..=13i16, cut in any::<prop::sample::Index>()) {
            let (_, mut bytes) = request(topics, version);
            bytes.truncate(cut.index(bytes.len()));
            prop_assert!(decode(bytes.freeze(), version).is_err());
        }
    }

    #[test]
    fn refuses_a_huge_count_before_reading_any_element() {
        let body = [&(-1i16).to_be_bytes()[..], &[0; 6], &i32::MAX.to_be_bytes()].concat();
        assert!(decode(body.into(), 3).unwrap_err().to_string().contains("more than 50000"));
    }
}
