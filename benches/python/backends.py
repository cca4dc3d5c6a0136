"""Times each backend at 100,000 memories, with one daemon and three: `scripts/bench backends [NAME...]`."""

import argparse
import random
import signal
import socket
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np

import stores
from daemon import CACHE, TARGET, Daemon, running, wire_vector
from encoder import MODEL
from timing import ROUNDS, Timing, print_table, seconds_for
from wordnet import MEMORIES, QUERIES, WordNet, read_senses

SHARED = ["postgres", "redis", "mongodb"]
SERVERS = [*SHARED, "neo4j"]
DEFAULT_BACKENDS = ["sled", "memory", "file", "sqlite", *SERVERS]
WARM_UP, TIMED = range(1000, 1200), range(1000)
WRITERS = 15
PUTS = 6000


def with_random_vectors() -> WordNet:
    """A backend's work does not depend on what the vectors mean. Like real vectors, these have low rank."""
    senses, generator = read_senses(), np.random.default_rng(1)
    vectors = (generator.normal(size=(MEMORIES + QUERIES, 48)) @ generator.normal(size=(48, 384))).astype("f")
    queries = [example for _, example in senses if example][:QUERIES]
    return WordNet([text for text, _ in senses], vectors[:MEMORIES], queries, vectors[MEMORIES:], [])


@contextmanager
def backend(name: str) -> Iterator[str]:
    if name not in SERVERS:
        yield name
        return
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with TemporaryDirectory(dir=CACHE) as folder:
        command = [str(TARGET.parent / "scripts/database"), name, folder, str(port)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                yield server.stdout.readline().strip() if server.stdout else ""
            finally:
                server.send_signal(signal.SIGINT if name == "postgres" else signal.SIGTERM)


def write_rate(targets: list[tuple[Daemon, str]]) -> int:
    """Divides the writers among some pairs of a daemon and a user."""

    def load(daemon: Daemon, user: str) -> None:
        shares = [str(total // len(targets)) for total in [WRITERS, PUTS]]
        command = [str(TARGET / "release/examples/writers"), str(daemon.socket), *shares, user]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)

    with ThreadPoolExecutor() as threads:
        return round(PUTS / seconds_for(lambda: list(threads.map(lambda target: load(*target), targets))))


def median_and_p99(timing: Timing) -> str:
    return f"{timing.median:.2g}, {timing.p99:.3g}"


def measure_one_daemon(daemon: Daemon, data: WordNet) -> list[object]:
    client, keys = daemon.connect(), [str(key) for key in random.Random(1).sample(range(MEMORIES), QUERIES)]
    loading = seconds_for(lambda: stores.load_memoryd(client, data))
    client.call("maintain")

    def recall(n: int) -> object:
        return client.hits(query=data.queries[n], vector=wire_vector(data.query_vectors[n]), model=MODEL)

    def put(n: int) -> object:
        return client.call(
            "put", text=data.queries[n], vector=wire_vector(data.query_vectors[n]), model=MODEL
        )

    row: list[object] = [loading]
    for request in [
        lambda n: client.call("get", key=keys[n]),
        recall,
        put,
        lambda n: client.call("delete", key=keys[n]),
    ]:
        Timing().add(request, WARM_UP)
        row.append(median_and_p99(Timing().add(request, TIMED)))
    return [*row, round(daemon.resident_mb())]


def measure_shared_store(daemons: list[Daemon]) -> list[object]:
    writer, reader, delays = daemons[0].connect(), daemons[1].connect(), Timing()
    for daemon in daemons:
        daemon.connect().call("count")

    def wait_for(n: int) -> None:
        while reader.call("get", key=f"news {n}")["memory"] is None:
            pass

    for n in range(100):
        writer.call("put", key=f"news {n}", value=n)
        delays.add(wait_for, [n])

    def rate_for_new_users(through: list[Daemon], name: str) -> int:
        return write_rate([(daemon, f"{name} {position}") for position, daemon in enumerate(through)])

    rates = [
        (rate_for_new_users(daemons[:1] * 3, f"one {number}"), rate_for_new_users(daemons, f"three {number}"))
        for number in range(ROUNDS)
    ]
    one_user = write_rate([(daemon, "default") for daemon in daemons])
    return [one_user, *(median(side) for side in zip(*rates, strict=True)), median_and_p99(delays)]


def measure(name: str, data: WordNet) -> list[object]:
    with ExitStack() as stack:
        config = f"backend = '{stack.enter_context(backend(name))}'\nmemory_limit_mb = 2048\n"
        first = stack.enter_context(running(config + "embedding.model = 'none'"))
        row = [name, first.connect().call("info")["tiers"][0]["durability"], *measure_one_daemon(first, data)]
        row.append(write_rate([(first, "default")]))
        if name in SHARED:
            config += f"key_file = '{first.home / 'key'}'\nembedding.model = 'none'"
            row += measure_shared_store([first, *(stack.enter_context(running(config)) for _ in range(2))])
        return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=DEFAULT_BACKENDS, metavar="NAME")
    names, data = parser.parse_args().names, with_random_vectors()
    header = ["", "Durability", "Load s", "get", "recall", "put", "delete", "RSS MB"]
    header += ["Puts a second", "With 3 daemons", "3 users", "With a daemon each", "Seen by another"]
    print_table(
        "Times are the median and the 99th percentile, in ms", header, (measure(it, data) for it in names)
    )


if __name__ == "__main__":
    main()
