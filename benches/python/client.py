"""Measures the Python package's overhead, compared with a minimal client."""

import random

import memoryd
from daemon import running
from timing import print_race, race

MEMORIES = 10_000
REQUESTS = 50_000


def main() -> None:
    with running() as daemon:
        raw, package = daemon.connect(), memoryd.Client("default", socket=daemon.socket)
        raw.put_all({"key": str(n), "text": f"Fact number {n} " * 5, "embed": False} for n in range(MEMORIES))
        keys = [str(key) for key in random.Random(1).choices(range(MEMORIES), k=REQUESTS)]

        def get_raw(number: int) -> None:
            raw.call("get", key=keys[number])

        def get(number: int) -> None:
            package.get(key=keys[number])

        print_race("get", race({"Raw socket": get_raw, "memoryd.Client": get}, range(REQUESTS)))


if __name__ == "__main__":
    main()
