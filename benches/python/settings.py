"""The part of Settings.java that this driver can meet."""

import sys
from dataclasses import dataclass

# librdkafka cannot limit a fetch to one record, which rules out commit.sync.
FIXED = {
    "commit.sync": "false",
    "keys": "0",
    "groups": "1",
    "release.every": "0",
    "senders": "0",
    "rate": "0",
    "prefill": "0",
    "payload": "random",
}
OTHERS_SECTIONS = ("producer.", "consumer.", "rabbitmq.", "nats.")


@dataclass(frozen=True)
class Settings:
    partitions: int
    replicas: int
    record_bytes: int
    workers: int
    backlog: int
    burst: int
    group: dict[str, str]
    topic: dict[str, str]


def parse(words: list[str]) -> Settings:
    """Reads KEY=VALUE words, of which a key's last wins."""
    unread = dict(word.split("=", 1) for word in words if not word.startswith(OTHERS_SECTIONS))

    def section(prefix: str) -> dict[str, str]:
        keys = [key for key in unread if key.startswith(prefix)]
        return {key.removeprefix(prefix): unread.pop(key) for key in keys}

    settings = Settings(
        partitions=int(unread.pop("partitions")),
        replicas=int(unread.pop("replicas", 3)),
        record_bytes=int(unread.pop("record.bytes")),
        workers=int(unread.pop("workers")),
        backlog=int(unread.pop("backlog")),
        burst=int(unread.pop("burst")),
        group=section("group."),
        topic=section("topic."),
    )
    if unmet := [f"{key}={value}" for key, value in unread.items() if FIXED.get(key) != value]:
        sys.exit(f"the librdkafka driver cannot meet {' '.join(unmet)}")
    if settings.record_bytes < 16 or not 0 < settings.burst <= settings.backlog:
        sys.exit("record.bytes must be at least 16, and burst between 1 and backlog")
    return settings
