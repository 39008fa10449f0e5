"""confluent-kafka (librdkafka) behind the command line that ../README.md describes."""

import os
import queue
import sys
import threading
from collections.abc import Callable
from typing import Any

from confluent_kafka import (
    AcknowledgeType,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    ShareConsumer,
    TopicPartition,
)

Config = dict[str, Any]


def emit(*fields: object) -> None:
    print(" ".join(map(str, fields)).replace("\n", " "), flush=True)


def value_of(message: Message) -> str:
    return (message.value() or b"").decode()


class Input(threading.Thread):
    """Reads standard input aside, since librdkafka runs callbacks only while it is polled."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.lines: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self.start()

    def run(self) -> None:
        for line in sys.stdin:
            self.lines.put(line.strip())
        self.lines.put(None)


def report_produce(error: KafkaError | None, message: Message) -> None:
    if error:
        emit("failed", error)
    else:
        offset = message.offset()
        emit("produced", message.partition(), -1 if offset is None else offset, value_of(message))


def produce(config: Config, topic: str, acks: str, codec: str) -> None:
    producer = Producer(
        config | {"acks": acks, "enable.idempotence": acks == "all", "compression.type": codec}
    )
    lines = Input().lines
    while True:
        producer.poll(0)
        try:
            line = lines.get(timeout=0.02)
        except queue.Empty:
            continue
        if line is None:
            break
        partition, value = line.split()
        producer.produce(topic, value, partition=int(partition), on_delivery=report_produce)
    producer.flush()


def report_commit(offsets: dict[TopicPartition, set[int]], error: KafkaException | None) -> None:
    if error:
        emit("failed", error)
    else:
        for partition in offsets:
            emit("committed", partition.partition)


def consume(config: Config, topic: str, group: str, mode: str, commit: str) -> None:
    verdicts = Input()
    with ShareConsumer(
        config | {"group.id": group, "share.acknowledgement.mode": mode}
    ) as consumer:
        consumer.set_acknowledgement_commit_callback(report_commit)
        consumer.subscribe([topic])
        while verdicts.is_alive():
            messages = consumer.poll(0.2)
            if not messages:
                continue
            emit("polled", len(messages))
            for message in messages:
                if error := message.error():
                    raise KafkaException(error)
                count = message.delivery_count()
                emit("delivered", message.partition(), message.offset(), count, value_of(message))
                if mode == "explicit":
                    verdict = verdicts.lines.get()
                    if verdict is None:
                        return
                    consumer.acknowledge(message, AcknowledgeType[verdict.upper()])
            if commit == "sync":
                consumer.commit_sync()
            else:
                consumer.commit_async()


def main(command: str, bootstrap: str, client_id: str, *args: str) -> None:
    commands: dict[str, Callable[..., None]] = {"produce": produce, "consume": consume}
    config = {"bootstrap.servers": bootstrap, "client.id": client_id}
    if "CHAOS_CLIENT_TRACE" in os.environ:
        config["debug"] = "broker,topic,metadata,protocol,cgrp,fetch"
    commands[command](config, *args)


if __name__ == "__main__":
    main(*sys.argv[1:])
