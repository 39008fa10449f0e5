"""Round.java for librdkafka: one producer, and workers that accept with their next poll."""

import functools
import random
import struct
import sys
import threading
import time
import uuid
from collections.abc import Callable

from confluent_kafka import (
    KafkaError,
    KafkaException,
    Message,
    Producer,
    ShareConsumer,
    TopicPartition,
)
from confluent_kafka.admin import (  # type: ignore[attr-defined]  # It lacks an __all__.
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
)
from confluent_kafka.cimpl import NewTopic

from books import Confirmations, Ledger
from settings import Settings

PRODUCER = {
    "enable.idempotence": True,
    "batch.size": 262_144,
    # The backlog is the bound.
    "queue.buffering.max.messages": 0,
}
# Errors only, or each worker warns that share consumers are a preview.
CONSUMER = {"max.poll.records": 5000, "log_level": 3}

HEADER = struct.Struct("<II")
POOL_BYTES = 1 << 21
POLL_SECONDS = 0.2
NAP_SECONDS = 0.005
LONGEST_STALL_SECONDS = 90


class Round:
    def __init__(self, bootstrap: str, settings: Settings) -> None:
        """Returns once every worker has had a record."""
        self.name = f"bench-{uuid.uuid4()}"
        self.cluster = {"bootstrap.servers": bootstrap}
        self.admin = AdminClient({**self.cluster})
        self.settings = settings
        self.filler = settings.record_bytes - HEADER.size
        self.pool = random.Random(0).randbytes(POOL_BYTES + self.filler)
        self.ledgers = [Ledger() for _ in range(settings.partitions)]
        self.confirmations = Confirmations()
        self.unserved = set(range(settings.workers))
        self.producing = self.consuming = True

        self.create_topic_and_group()
        self.producer = start(self.produce)
        self.workers = [start(functools.partial(self.work, i)) for i in range(settings.workers)]
        await_zero("workers have had no record", lambda: len(self.unserved))

    def accepted(self) -> int:
        return sum(ledger.accepted() for ledger in self.ledgers)

    def drain(self) -> None:
        self.producing = False
        self.producer.join()
        await_zero("records are missing", lambda: sum(len(it.outstanding) for it in self.ledgers))

    def finish(self) -> None:
        self.consuming = False
        for worker in self.workers:
            worker.join()
        self.admin.delete_topics([self.name])[self.name].result()

    def create_topic_and_group(self) -> None:
        settings = self.settings
        changes = [
            ConfigEntry(key, value, incremental_operation=AlterConfigOpType.SET)
            for key, value in settings.group.items()
        ]
        if changes:
            group = ConfigResource("group", self.name, incremental_configs=changes)
            self.admin.incremental_alter_configs([group])[group].result()
        topic = NewTopic(self.name, settings.partitions, settings.replicas, config=settings.topic)
        self.admin.create_topics([topic])[self.name].result()

    def value(self, partition: int, offset: int) -> bytes:
        """Says where it belongs, and goes on with a stretch of noise that depends on that."""
        stretch = (partition * 104_729 + offset * self.filler) % POOL_BYTES
        return HEADER.pack(partition, offset) + self.pool[stretch : stretch + self.filler]

    def produce(self) -> None:
        largest = max(1_000_000, 2 * self.settings.record_bytes)
        client = Producer({**self.cluster, **PRODUCER, "message.max.bytes": largest})
        # While a new partition's leader is starting, Kafka may refuse a producer's first batch and
        # take its second, which reorders them.
        for partition in range(len(self.ledgers)):
            self.send(client, partition, 1)
        client.flush()
        while self.producing:
            nap = NAP_SECONDS
            for partition, ledger in enumerate(self.ledgers):
                if len(ledger.outstanding) + self.settings.burst <= self.settings.backlog:
                    self.send(client, partition, self.settings.burst)
                    nap = 0
                client.poll(0)
            client.poll(nap)
        client.flush()

    def send(self, client: Producer, partition: int, records: int) -> None:
        def on_delivery(error: KafkaError | None, _: Message) -> None:
            if error:
                raise KafkaException(error)
            self.confirmations.add(records)

        *others, last = self.ledgers[partition].send(records)
        for offset in others:
            client.produce(self.name, self.value(partition, offset), None, partition)
        # A partition's records are confirmed in order, so the last stands for all.
        client.produce(self.name, self.value(partition, last), None, partition, on_delivery)

    def work(self, index: int) -> None:
        with ShareConsumer({**self.cluster, **CONSUMER, "group.id": self.name}) as client:
            client.set_acknowledgement_commit_callback(self.on_acknowledged)
            client.subscribe([self.name])
            while self.consuming:
                records = client.poll(POLL_SECONDS)
                for record in records:
                    partition, offset = record.partition(), record.offset()
                    if (
                        partition is None
                        or offset is None
                        or record.value() != self.value(partition, offset)
                    ):
                        raise RuntimeError(record.error() or f"{partition}:{offset} is damaged")
                    self.ledgers[partition].receive(offset)
                if len(records):
                    self.unserved.discard(index)

    def on_acknowledged(
        self, offsets: dict[TopicPartition, set[int]], error: KafkaException | None
    ) -> None:
        """A refused acknowledgement leaves its records outstanding until they come again."""
        if error:
            print("an acknowledgement failed:", error, file=sys.stderr)
            return
        for partition, own in offsets.items():
            self.ledgers[partition.partition].accept(own)


def start(task: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=task, daemon=True)
    thread.start()
    return thread


def await_zero(what: str, count: Callable[[], int]) -> None:
    """Waits for as long as the count keeps falling."""
    lowest, last_fell = count(), time.monotonic()
    while now := count():
        if now < lowest:
            lowest, last_fell = now, time.monotonic()
        elif time.monotonic() - last_fell > LONGEST_STALL_SECONDS:
            sys.exit(f"{now} {what}")
        time.sleep(0.02)
