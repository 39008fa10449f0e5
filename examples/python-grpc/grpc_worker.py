"""Takes jobs from the topic "jobs" over gRPC, with no Kafka client."""

import os
from queue import SimpleQueue

import grpc
from bailee.v1 import queue_pb2 as api
from bailee.v1.queue_pb2_grpc import QueueServiceStub
from google.protobuf.duration_pb2 import Duration


def handle(job: bytes, delivery_count: int, outcome: api.Acknowledgement) -> None:
    try:
        print(f"{job.decode()}, delivery {delivery_count}", flush=True)
        outcome.accept.SetInParent()
    except UnicodeDecodeError as error:
        outcome.reject.reason = str(error)
    except OSError as error:
        outcome.release.reason = str(error)
        outcome.release.delay.CopyFrom(Duration(seconds=30))


requests: SimpleQueue[api.ConsumeRequest] = SimpleQueue()
# One credit for each job that the worker has room for.
subscribe = api.Subscribe(group="workers", topics=["jobs"])
requests.put(api.ConsumeRequest(subscribe=subscribe, credit=1))

server = os.environ.get("BAILEE_SERVER", "localhost:9094")
with grpc.insecure_channel(server) as channel:
    for response in QueueServiceStub(channel).Consume(iter(requests.get, None)):
        for refused in response.acknowledged.refused:
            print(f"too late for {refused.offsets}: {refused.message}", flush=True)
        for delivery in response.deliveries:
            for record in delivery.records:
                request = api.ConsumeRequest(credit=1)
                outcome = request.acknowledge.acknowledgements.add(
                    receipt=delivery.receipt, offsets=[record.offset]
                )
                handle(record.value, delivery.delivery_count, outcome)
                requests.put(request)
