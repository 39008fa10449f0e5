"""Takes jobs from the topic "jobs", as one of any number of workers."""

import os

from confluent_kafka import AcknowledgeType, KafkaException, ShareConsumer

config = {
    "bootstrap.servers": os.environ.get("BROKERS", "localhost:9092"),
    "group.id": "workers",
    "share.acknowledgement.mode": "explicit",
}
with ShareConsumer(config) as consumer:
    consumer.subscribe(["jobs"])
    while True:
        for job in consumer.poll(1):
            if error := job.error():
                raise KafkaException(error)
            text = (job.value() or b"").decode()
            print(f"{text}, delivery {job.delivery_count()}", flush=True)
            # RELEASE retries it instead, and REJECT makes it a dead letter.
            consumer.acknowledge(job, AcknowledgeType.ACCEPT)
