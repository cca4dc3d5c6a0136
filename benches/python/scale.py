"""Measures larger stores, more dimensions, a small user beside a large one, and recall during an import.

Run `scripts/bench scale`. Each vector is the sum of two real ones, projected to the wanted dimensions.
"""

import multiprocessing
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import wordnet
from daemon import CACHE, Client, Fields, running, wire_vector
from encoder import Vectors
from timing import Timing, print_race, print_table, seconds_for
from wordnet import MEMORIES, WordNet

SHAPES = [(100_000, 384), (100_000, 1536), (1_000_000, 384)]
SMALL_USER = 1000
TIMED = range(500)
CHECKED = range(10)


def projected(vectors: Vectors, dimensions: int) -> Vectors:
    rotation = np.linalg.qr(np.random.default_rng(1).normal(size=(dimensions, vectors.shape[1])))[0]
    return (vectors @ rotation.T.astype(np.float32)).astype(np.float32)


def memories(data: WordNet, vectors: Vectors, numbers: range) -> Iterator[Fields]:
    for n, other in zip(
        numbers, np.random.default_rng(numbers.start).integers(MEMORIES, size=len(numbers)), strict=True
    ):
        vector = wire_vector(vectors[n % MEMORIES] + vectors[other])
        yield {"key": str(n), "text": data.texts[n % MEMORIES], "vector": vector, "model": "mixed"}


def by_vector(client: Client, queries: Vectors, n: int, exact: bool = False) -> list[int]:
    return client.keys(vector=wire_vector(queries[n]), model="mixed", exact=exact)


def by_words(client: Client, data: WordNet, n: int) -> list[int]:
    return client.keys(query=data.queries[n], mode="keyword")


def measure(data: WordNet, count: int, dimensions: int) -> list[object]:
    vectors, queries = projected(data.vectors, dimensions), projected(data.query_vectors, dimensions)
    with running("memory_limit_mb = 4096") as daemon:
        small, large = daemon.connect("small"), daemon.connect()
        small.put_all(memories(data, vectors, range(SMALL_USER)))
        alone = Timing().add(partial(by_vector, small, queries), TIMED)
        load = seconds_for(lambda: large.put_all(memories(data, vectors, range(count))))
        large.call("maintain")
        vector = Timing().add(partial(by_vector, large, queries), TIMED)
        keyword = Timing().add(partial(by_words, large, data), TIMED)
        beside = Timing().add(partial(by_vector, small, queries), TIMED)
        resident_mb = round(daemon.resident_mb())
        truths = [set(by_vector(large, queries, n, exact=True)) for n in CHECKED]
        recall = Timing().add(partial(by_vector, large, queries), CHECKED).recall(truths)
    return [
        count,
        dimensions,
        load,
        resident_mb,
        vector.median,
        recall,
        keyword.median,
        beside.median / alone.median,
    ]


def import_more(socket: Path, data: WordNet) -> None:
    Client(socket, "default").put_all(memories(data, data.vectors, range(MEMORIES, 2 * MEMORIES)))


def during_import(data: WordNet) -> None:
    """One user both queries and imports, growing from 100,000 memories to 200,000."""
    with running() as daemon:
        client = daemon.connect()
        client.put_all(memories(data, data.vectors, range(MEMORIES)))
        ask = partial(by_vector, client, data.query_vectors)
        timings = {"Before": Timing().add(ask, range(len(data.queries))), "During": Timing()}
        importer = multiprocessing.get_context("fork").Process(target=import_more, args=(daemon.socket, data))
        importer.start()
        while importer.is_alive():
            timings["During"].add(ask, [len(timings["During"].milliseconds) % len(data.queries)])
        if importer.exitcode:
            raise RuntimeError("the import failed")
        timings["After"] = Timing().add(ask, range(len(data.queries)))
    print_race("Top 10 by vector, around an import", timings)


def main() -> None:
    data = wordnet.load(CACHE)
    during_import(data)
    header = ["Memories", "Dimensions", "Load, s", "RSS, MB", "By vector, ms", "Recall@10", "By keyword, ms"]
    print_table("Scale", [*header, "Small user, over alone"], [measure(data, *shape) for shape in SHAPES])


if __name__ == "__main__":
    main()
