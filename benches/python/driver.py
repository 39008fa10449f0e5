"""Driver.java for librdkafka, as far as bulk rounds need it."""

import sys

import settings
from failure import exit_when_a_thread_fails
from flow import Round


def main(bootstrap: str) -> None:
    exit_when_a_thread_fails()
    for line in sys.stdin:
        match line.split():
            case ["round", "start", *words]:
                flow = Round(bootstrap, settings.parse(words))
            case ["round", "count"]:
                pass
            case ["round", "mark"]:
                flow.confirmations.forget_gaps()
            case ["round", "drain"]:
                flow.drain()
            case ["round", "finish"]:
                flow.finish()
            case ["round", "produced"]:
                print(flow.confirmations.records)
                continue
            case ["round", "gap"]:
                print(flow.confirmations.longest_gap_micros())
                continue
            case _:
                sys.exit(f"the librdkafka driver has no command {line}")
        print(flow.accepted())


if __name__ == "__main__":
    main(*sys.argv[1:])
