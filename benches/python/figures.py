"""Measures the cost of collecting metrics, and the time to compute reports: `scripts/bench figures`."""

import random
import time
from collections.abc import Callable

import stores
from backends import with_random_vectors
from daemon import Client, Daemon, running, wire_vector
from encoder import MODEL
from timing import Request, Timing, print_table, seconds_for
from wordnet import MEMORIES, QUERIES

SETTINGS = "embedding.model = 'none'\n"
ROUNDS = 60


def set_collecting(daemon: Daemon, client: Client, is_on: bool) -> None:
    """Also changes the RAM limit, which `info` reports, to detect when the daemon has reloaded the file."""
    limit = 2048 + is_on
    (daemon.home / "config.toml").write_text(
        f"{SETTINGS}collect_figures = {str(is_on).lower()}\nmemory_limit_mb = {limit}"
    )
    while client.call("info")["ram"]["limit_mb"] != limit:
        time.sleep(0.01)


def main() -> None:
    data, generator = with_random_vectors(), random.Random(1)
    with running(SETTINGS) as daemon:
        client = daemon.connect()
        stores.load_memoryd(client, data)
        client.call("maintain")

        def recall(n: int) -> None:
            client.hits(query=data.queries[n], vector=wire_vector(data.query_vectors[n]), model=MODEL)

        # Recall is fastest without a model, so the relative overhead is at its largest.
        workloads: dict[str, tuple[Request, int, int]] = {
            "get": (lambda n: client.call("get", key=str(n)) and None, MEMORIES, 2000),
            "Keyword recall": (
                lambda n: client.hits(query=data.queries[n], mode="keyword") and None,
                QUERIES,
                300,
            ),
            "Hybrid recall": (recall, QUERIES, 100),
        }
        timings = {name: (Timing(), Timing()) for name in workloads}
        for round_number in range(2 * ROUNDS):
            is_on = round_number % 4 in (1, 2)
            set_collecting(daemon, client, is_on)
            for name, (request, among, count) in workloads.items():
                timings[name][is_on].add(request, generator.sample(range(among), count))
        rows = [
            [name, off.median, on.median, 100 * (on.median / off.median - 1)]
            for name, (off, on) in timings.items()
        ]
        print_table(
            "Median ms, in one daemon that is switched back and forth", ["", "Off", "On", "Cost %"], rows
        )

        reports: dict[str, Callable[[], object]] = {
            "stats, which reads every record": lambda: client.call("stats"),
            "stats again": lambda: client.call("stats"),
            "analytics": lambda: client.call("analytics"),
            "list, at the last offset": lambda: client.call("list", offset=MEMORIES - 100),
        }
        print_table("Once each", ["", "ms"], ([name, 1000 * seconds_for(it)] for name, it in reports.items()))


if __name__ == "__main__":
    main()
