"""The account of a round's records, in set operations, which cost no bytecode per record."""

import threading
import time


class Ledger:
    """One partition's records, by offset."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.sent = 0
        self.unreceived: set[int] = set()
        self.outstanding: set[int] = set()

    def send(self, records: int) -> range:
        with self.lock:
            offsets = range(self.sent, self.sent + records)
            self.sent += records
            self.unreceived.update(offsets)
            self.outstanding.update(offsets)
        return offsets

    def receive(self, offset: int) -> None:
        self.unreceived.discard(offset)

    def accept(self, offsets: set[int]) -> None:
        if not self.unreceived.isdisjoint(offsets):
            raise RuntimeError("a record was accepted but never arrived")
        self.outstanding.difference_update(offsets)

    def accepted(self) -> int:
        with self.lock:
            return self.sent - len(self.outstanding)


class Confirmations:
    """What the broker has confirmed to the producer, and its longest silence."""

    def __init__(self) -> None:
        self.records = 0
        self.forget_gaps()

    def add(self, records: int) -> None:
        self.records += records
        self.longest_gap = self.longest_gap_micros()
        self.latest = time.monotonic_ns()

    def forget_gaps(self) -> None:
        self.latest = time.monotonic_ns()
        self.longest_gap = 0

    def longest_gap_micros(self) -> int:
        return max(self.longest_gap, (time.monotonic_ns() - self.latest) // 1000)
