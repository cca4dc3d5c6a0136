"""Compares memoryd with its peers, on the same data in the same run: `scripts/bench peers [PART...]`."""

import argparse
import csv
import subprocess
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median

import msgpack

import stores
import wordnet
from chart import Curve, draw
from daemon import CACHE, TARGET, Daemon, running
from encoder import Encoder
from servers import BareRedis, Redis, postgres_server, redis_server
from timing import ROUNDS, Request, Search, Timing, print_race, print_table, race, seconds_for
from wordnet import MEMORIES, WordNet

TIMED = range(1000)
# Separate queries warm up each contender and tune each graph index.
TUNING = range(1000, 1300)
# This many requests are enough for peers that take tens of milliseconds.
FEW = range(100)
EFFORTS = [20, 40, 60, 100, 150, 200, 300, 400, 500, 600, 800, 1000]
MIN_RECALL = 0.99


def tune_effort(at_effort: Callable[[int], Search], truths: list[set[int]]) -> tuple[int, Curve]:
    """Returns the lowest effort that reaches `MIN_RECALL`, or else the highest, and the curve up to it."""
    curve = []
    for effort in EFFORTS:
        timing = Timing().add(at_effort(effort), TUNING)
        curve.append((timing.median, timing.recall(truths)))
        if timing.recall(truths) >= MIN_RECALL:
            break
    return effort, curve


def by_vector(daemon: Daemon, data: WordNet, loads: dict[str, float]) -> None:
    with redis_server() as redis, postgres_server() as postgres:
        loads["pgvector"] = seconds_for(partial(stores.load_postgres, postgres, data))
        postgres.execute("CHECKPOINT")
        loads["Redis"] = seconds_for(partial(stores.load_redis, redis, data))
        rows = [[name, seconds, seconds / loads["memoryd"]] for name, seconds in loads.items()]
        print_table("Loading, until searchable", ["", "Seconds", "Ratio"], rows)
        sqlite = stores.load_sqlite(redis.socket.parent, data)

        for percent in [100, 1, 50]:
            exact = stores.numpy_by_vector(data, percent)
            truths = [set(exact(n)) for n in range(TUNING.stop)]
            contenders = {"memoryd": stores.memoryd_by_vector(daemon.connect(), data, percent)}
            Timing().add(contenders["memoryd"], TUNING)
            curves = {}
            for name, at_effort in {
                "Redis": partial(stores.redis_by_vector, redis, data, percent),
                "pgvector": partial(stores.postgres_by_vector, postgres, data, percent),
            }.items():
                effort, curves[name] = tune_effort(at_effort, truths)
                contenders[f"{name}, ef {effort}"] = at_effort(effort)
            scans = {
                "sqlite-vec": stores.sqlite_by_vector(sqlite, data, percent),
                "FAISS flat": stores.faiss_by_vector(data, percent),
                "NumPy": exact,
            }
            timings = race(contenders, TIMED) | race(scans, FEW)
            print_race(f"Top 10 by vector, in {percent}% of the memories", timings, truths)
            if percent == 100:
                points = {
                    name: [(timings[name].median, timings[name].recall(truths))]
                    for name in ["memoryd", *scans]
                }
                draw(curves | points, CACHE / "recall-latency.svg")


def by_text(daemon: Daemon, data: WordNet) -> None:
    client, truths = daemon.connect(), [{answer} for answer in data.answers]
    keyword: dict[str, Request] = {
        "memoryd": lambda n: client.keys(query=data.queries[n], mode="keyword"),
        "tantivy": stores.tantivy_by_words(data),
    }
    fts5 = {"SQLite FTS5": stores.sqlite_by_words(stores.load_sqlite(daemon.home, data), data)}
    race(keyword, TUNING)
    # A page of ten cached memories shows what the socket and the reply cost without any search.
    page: dict[str, Request] = {
        "memoryd, `list` of 10": lambda _: [
            int(it["key"]) for it in client.call("list", limit=10)["memories"]
        ]
    }
    print_race("Keyword recall", race(keyword | page, TIMED) | race(fts5, FEW), truths)

    one, two = Encoder(threads=1), Encoder(threads=2)
    hybrid = {
        "memoryd": lambda n: client.keys(query=data.queries[n]),
        "onnxruntime, embedding alone, 2 threads": lambda n: two.embed(data.queries[n]),
        "onnxruntime, embedding alone, 1 thread": lambda n: one.embed(data.queries[n]),
    }
    race(hybrid, TUNING)
    print_race("Hybrid recall of a text", race(hybrid, TIMED))


def get(daemon: Daemon, redis: Redis) -> None:
    client, cursor = daemon.connect(), None
    while page := client.call("list", limit=1000, cursor=cursor):
        redis.call_all([("SET", memory["key"], msgpack.packb(memory)) for memory in page["memories"]])
        if not (cursor := page["cursor"]):
            break
    bare = BareRedis(redis.socket)
    # A stride that is coprime with the count visits memories all over the store, each once.
    keys = [str(n * 7919 % MEMORIES) for n in range(20_000)]
    contenders = {
        "memoryd": lambda n: client.call("get", key=keys[n])["memory"]["text"],
        "Redis GET": lambda n: msgpack.unpackb(bare.call("GET", keys[n]))["text"],
    }
    print_race("`get`, of a memory not read lately", race(contenders, range(len(keys))))
    print_race("`get`, of the same memories again", race(contenders, range(len(keys))))


def put(daemon: Daemon, redis: Redis, data: WordNet) -> None:
    client, bare = daemon.connect(), BareRedis(redis.socket)
    contenders: dict[str, Request] = {
        "memoryd": lambda n: client.call("put", key=f"new {n}", text=data.texts[n], embed=False),
        "memoryd, embedding": lambda n: client.call("put", key=f"new text {n}", text=data.texts[n]),
        "Redis SET": lambda n: bare.call("SET", f"new {n}", data.texts[n]),
    }
    timings = {name: Timing() for name in contenders}
    for start in range(0, 5000, 250):
        for name, request in contenders.items():
            timings[name].add(request, range(start, start + 250))
            client.wait_for_embedding()
    print_race("Durable `put`", timings)

    def output(*command: str | Path) -> str:
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    def our_rate(user: str) -> float:
        return float(output(TARGET / "release/examples/writers", daemon.socket, "16", "20000", user))

    def their_rate() -> float:
        options = ["-c", "16", "-n", "20000", "-t", "set", "-r", "100000000", "-d", "80", "--csv"]
        report = output("redis-benchmark", "-s", redis.socket, *options)
        return float(next(csv.DictReader(report.splitlines()))["rps"])

    rates = [(our_rate(f"writers {number}"), their_rate()) for number in range(ROUNDS)]
    ours, theirs = (median(side) for side in zip(*rates, strict=True))
    rows = [["memoryd", round(ours), 1.0], ["Redis SET", round(theirs), theirs / ours]]
    print_table("Durable `put`, 16 writers", ["", "Writes a second", "Ratio"], rows)


def footprint(daemon: Daemon, data: WordNet, empty_mb: float) -> None:
    client = daemon.connect()
    Timing().add(lambda n: client.keys(query=data.queries[n]), TIMED)
    loaded_mb, starts = daemon.resident_mb(), []
    for query in data.queries[:5]:
        daemon.run("stop")
        starts.append(seconds_for(partial(daemon.run, "recall", query)))
    client = daemon.connect()
    Timing().add(lambda n: client.keys(query=data.queries[n]), TIMED)
    commands = Timing().add(lambda n: daemon.run("get", "--key", str(n)), FEW)
    rows = [
        ["RSS, empty, MB", empty_mb],
        ["RSS after loading and 1,000 hybrid recalls, MB", loaded_mb],
        ["RSS after a restart and 1,000 hybrid recalls, MB", daemon.resident_mb()],
        ["Start to first recall, slowest of 5, s", max(starts)],
        ["`memoryd get`, median, ms", commands.median],
    ]
    print_table("Size and start", ["", "memoryd"], rows)


def seconds_to_load(daemon: Daemon, data: WordNet) -> float:
    return seconds_for(partial(stores.load_memoryd, daemon.connect(), data))


def main() -> None:
    every_part = ["footprint", "vector", "text", "get", "put"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(every_part))
    parts = parser.parse_args().parts or every_part
    data = wordnet.load(CACHE)
    with ExitStack() as stack:
        daemon = stack.enter_context(running())
        empty_mb = daemon.resident_mb()
        # One load is so short that a slow period of the machine could cover all of it.
        seconds = [seconds_to_load(daemon, data)]
        for _ in range(ROUNDS - 1):
            with running() as another:
                seconds.append(seconds_to_load(another, data))
        loads = {"memoryd": median(seconds)}
        print(f"memoryd loaded {MEMORIES:,} memories in {min(seconds):.1f} to {max(seconds):.1f} s")
        runs = {
            "footprint": lambda: footprint(daemon, data, empty_mb),
            "vector": lambda: by_vector(daemon, data, loads),
            "text": lambda: by_text(daemon, data),
            "get": lambda: get(daemon, stack.enter_context(redis_server())),
            "put": lambda: put(daemon, stack.enter_context(redis_server()), data),
        }
        for part in parts:
            runs[part]()


if __name__ == "__main__":
    main()
