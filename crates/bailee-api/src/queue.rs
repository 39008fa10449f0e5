//! `bailee.v1.QueueService`.

use bailee_batch::Header;
use bailee_broker::{NewRecord, Sent};
use bailee_proto::ProducerTicket;
use bailee_proto::v1::queue_service_server::QueueService;
use bailee_proto::v1::{
    self, AcknowledgeRequest, AcknowledgeResponse, ConsumeRequest, CreateProducerRequest,
    CreateProducerResponse, LeaveRequest, LeaveResponse, ProduceRequest, ProduceResponse, ReceiveRequest,
    ReceiveResponse,
};
use prost::Message;
use tonic::{Request, Response, Status, Streaming};

use crate::consume;
use crate::grpc::{Answer, Api, host, status};
use crate::receipts::{read_holdings, read_verdicts, write_deliveries, write_refused};
use crate::records::{read_duration, read_time_ms};

#[tonic::async_trait]
impl QueueService for Api {
    type ConsumeStream = consume::Responses;

    async fn create_producer(
        &self,
        request: Request<CreateProducerRequest>,
    ) -> Answer<CreateProducerResponse> {
        let (ticket, max_bytes) =
            self.broker()?.new_producer(&request.get_ref().topic).await.map_err(status)?;
        let (ticket, max_record_bytes) = (ticket.encode_to_vec().into(), max_bytes as u32);
        Ok(Response::new(CreateProducerResponse { ticket, max_record_bytes }))
    }

    async fn produce(&self, request: Request<ProduceRequest>) -> Answer<ProduceResponse> {
        let ProduceRequest { topic, records, partition, ticket } = request.get_ref();
        let mut loose = Vec::with_capacity(records.len());
        for record in records {
            loose.push(read_new_record(record)?);
        }
        let ticket = (!ticket.is_empty()).then(|| read_ticket(ticket)).transpose()?;
        let Sent { partitions, offsets, next_ticket } =
            self.broker()?.send(topic, &loose, *partition, ticket).await.map_err(status)?;
        let next_ticket = next_ticket.map(|ticket| ticket.encode_to_vec().into()).unwrap_or_default();
        Ok(Response::new(ProduceResponse { partitions, offsets, next_ticket }))
    }

    async fn consume(&self, request: Request<Streaming<ConsumeRequest>>) -> Answer<Self::ConsumeStream> {
        let host = host(&request);
        consume::open(self.broker()?.clone(), host, request.into_inner()).await.map(Response::new)
    }

    async fn leave(&self, request: Request<LeaveRequest>) -> Answer<LeaveResponse> {
        let (host, LeaveRequest { group, worker_id, holdings }) = (host(&request), request.into_inner());
        let received = read_holdings(holdings.unwrap_or_default())?;
        self.broker()?.dismiss_worker((group, worker_id), received, host).await.map_err(status)?;
        Ok(Response::new(LeaveResponse {}))
    }

    async fn receive(&self, request: Request<ReceiveRequest>) -> Answer<ReceiveResponse> {
        let (host, ReceiveRequest { group, topics, max_records, wait }) =
            (host(&request), request.into_inner());
        let wait = read_duration(wait.unwrap_or_default())?;
        let parcels =
            self.broker()?.receive((group, topics), max_records, wait, host).await.map_err(status)?;
        Ok(Response::new(ReceiveResponse { deliveries: write_deliveries(parcels) }))
    }

    async fn acknowledge(&self, request: Request<AcknowledgeRequest>) -> Answer<AcknowledgeResponse> {
        let AcknowledgeRequest { acknowledgements, id } = request.into_inner();
        let refused = self.broker()?.judge(read_verdicts(acknowledgements)?).await.map_err(status)?;
        Ok(Response::new(write_refused(id, refused)))
    }
}

fn read_new_record(record: &v1::NewRecord) -> Result<NewRecord<'_>, Status> {
    let headers =
        record.headers.iter().map(|header| Header { key: &header.name, value: Some(&header.value) });
    Ok(NewRecord {
        key: record.key.as_deref(),
        value: &record.value,
        headers: headers.collect(),
        due_ms: record.deliver_time.map(read_time_ms).transpose()?,
    })
}

fn read_ticket(bytes: &[u8]) -> Result<ProducerTicket, Status> {
    let ticket = ProducerTicket::decode(bytes).ok().filter(|ticket| ticket.encoded_len() == bytes.len());
    ticket
        .ok_or_else(|| Status::invalid_argument("the ticket is not one that CreateProducer or Produce gave"))
}
