"""Team.java for librdkafka, as far as workers that accept every job need it."""

import sys
import threading
import time

from confluent_kafka import KafkaException, Message, ShareConsumer, TopicPartition

from failure import exit_when_a_thread_fails

POLL_SECONDS = 0.2


def now() -> int:
    return time.time_ns() // 1000


class Team:
    def __init__(self, bootstrap: str, topic: str, group: str) -> None:
        # Errors only, or each worker warns that share consumers are a preview.
        self.config = {"bootstrap.servers": bootstrap, "group.id": group, "log_level": "3"}
        self.topic = topic
        self.workers: list[threading.Thread] = []
        self.confirmed: set[tuple[int, int]] = set()
        self.journal: list[str] = []
        self.hurry = threading.Event()
        self.wanted = True

    def hire(self, count: int, slowness: int) -> None:
        for _ in range(count):
            self.workers.append(threading.Thread(target=self.serve, args=[slowness], daemon=True))
            self.workers[-1].start()

    def disband(self) -> list[str]:
        self.wanted = False
        for worker in self.workers:
            worker.join()
        return self.journal

    def serve(self, slowness: int) -> None:
        hired = now()
        with ShareConsumer(self.config) as client:
            client.set_acknowledgement_commit_callback(self.on_acknowledged)
            client.subscribe([self.topic])
            while self.wanted:
                for job in client.poll(POLL_SECONDS):
                    self.work(job, slowness)
            self.journal.append(f"stint {slowness} {hired} {now()}")

    def work(self, job: Message, slowness: int) -> None:
        if error := job.error():
            raise KafkaException(error)
        began = now()
        value = (job.value() or b"").decode()
        if millis := int(value.split(":")[1]):
            self.hurry.wait(millis * slowness / 1000)
        times = f"{job.timestamp()[1] * 1000} {began} {now()}"
        self.journal.append(f"run {slowness} {job.partition()} {job.offset()} {times} true {value}")

    def on_acknowledged(
        self, offsets: dict[TopicPartition, set[int]], error: KafkaException | None
    ) -> None:
        if error:
            print("an acknowledgement failed:", error, file=sys.stderr)
            return
        for partition, own in offsets.items():
            self.confirmed.update((partition.partition, offset) for offset in own)


def main(bootstrap: str) -> None:
    exit_when_a_thread_fails()
    for line in sys.stdin:
        match line.split():
            case ["team", "form", topic, group, "implicit", "0"]:
                team = Team(bootstrap, topic, group)
            case ["team", "hire", count, slowness]:
                team.hire(int(count), int(slowness))
            case ["team", "hurry"]:
                team.hurry.set()
            case ["team", "count"]:
                pass
            case ["team", "disband"]:
                journal = team.disband()
                print("\n".join([str(len(journal)), *journal]))
                continue
            case _:
                sys.exit(f"unknown command: {line}")
        print(len(team.confirmed))


if __name__ == "__main__":
    main(*sys.argv[1:])
