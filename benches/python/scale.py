"""Measures larger stores, more dimensions, a small user beside a large one, and recall during an import.

Run `scripts/bench scale [COUNT...]`. Each vector is the sum of two real ones, in the wanted dimensions.
"""

import argparse
import multiprocessing
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
from numpy.typing import NDArray

import wordnet
from daemon import CACHE, Client, Daemon, Fields, running, wire_vector
from encoder import Vectors
from timing import Timing, print_race, print_table, race, seconds_for
from wordnet import MEMORIES, WordNet

SHAPES = [(100_000, 384), (100_000, 1536)]
SMALL_USER = 1000
TIMED = range(500)
CHECKED = range(100)


def projected(vectors: Vectors, dimensions: int) -> Vectors:
    rotation = np.linalg.qr(np.random.default_rng(1).normal(size=(dimensions, vectors.shape[1])))[0]
    return (vectors @ rotation.T.astype(np.float32)).astype(np.float32)


def partners(numbers: range) -> NDArray[np.int64]:
    return np.random.default_rng(numbers.start).integers(MEMORIES, size=len(numbers))


def true_neighbours(data: WordNet, count: int) -> list[set[int]]:
    """A projection keeps every cosine, so these hold for any number of dimensions."""
    products = data.query_vectors[CHECKED] @ data.vectors.T
    cosines, numbers = [], []
    for start, others in zip(
        range(0, count, MEMORIES), partners(range(count)).reshape(-1, MEMORIES), strict=True
    ):
        all_cosines = (products + products[:, others]) / np.linalg.norm(
            data.vectors + data.vectors[others], axis=1
        )
        best = np.argpartition(all_cosines, -10)[:, -10:]
        cosines.append(np.take_along_axis(all_cosines, best, 1))
        numbers.append(start + best)
    best = np.argsort(np.hstack(cosines))[:, -10:]
    return [set(row) for row in np.take_along_axis(np.hstack(numbers), best, 1).tolist()]


def memories(data: WordNet, vectors: Vectors, numbers: range) -> Iterator[Fields]:
    for n, other in zip(numbers, partners(numbers), strict=True):
        vector = wire_vector(vectors[n % MEMORIES] + vectors[other])
        yield {"key": str(n), "text": data.texts[n % MEMORIES], "vector": vector, "model": "mixed"}


def by_vector(client: Client, queries: Vectors, n: int) -> list[int]:
    return client.keys(vector=wire_vector(queries[n]), model="mixed")


def by_words(client: Client, data: WordNet, n: int) -> list[int]:
    return client.keys(query=data.queries[n], mode="keyword")


def load(daemon: Daemon, data: WordNet, count: int, dimensions: int) -> list[float]:
    """Returns the seconds that it takes, and by how much it slows a small user's searches afterwards."""
    vectors, queries = projected(data.vectors, dimensions), projected(data.query_vectors, dimensions)
    small, large = daemon.connect("small"), daemon.connect()
    small.put_all(memories(data, vectors, range(SMALL_USER)))
    alone = Timing().add(partial(by_vector, small, queries), TIMED)
    seconds = seconds_for(lambda: large.put_all(memories(data, vectors, range(count))))
    large.call("maintain")
    return [seconds, Timing().add(partial(by_vector, small, queries), TIMED).median / alone.median]


def measure(data: WordNet, shapes: list[tuple[int, int]]) -> Iterator[list[object]]:
    """All the daemons run at once, so that their searches can be timed alternately."""
    with ExitStack() as stack:
        daemons = {f"{shape}": stack.enter_context(running("memory_limit_mb = 16384")) for shape in shapes}
        loads = [load(daemon, data, *shape) for daemon, shape in zip(daemons.values(), shapes, strict=True)]
        vector, keyword = {}, {}
        for (name, daemon), (_, dimensions) in zip(daemons.items(), shapes, strict=True):
            vector[name] = partial(by_vector, daemon.connect(), projected(data.query_vectors, dimensions))
            keyword[name] = partial(by_words, daemon.connect(), data)
        for contenders in [vector, keyword]:
            race(contenders, range(TIMED.stop, len(data.queries)))
        vector_times, keyword_times = race(vector, TIMED), race(keyword, TIMED)
        for (name, daemon), (count, dimensions), (seconds, slowdown) in zip(
            daemons.items(), shapes, loads, strict=True
        ):
            resident_mb = round(daemon.resident_mb())
            recall = Timing().add(vector[name], CHECKED).recall(true_neighbours(data, count))
            restart = median(daemon.seconds_after_kill("get", "--key", "1") for _ in range(3))
            times = [vector_times[name].median, recall, keyword_times[name].median]
            yield [count, dimensions, seconds, resident_mb, *times, restart, slowdown]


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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", nargs="*", type=int, default=[1_000_000], help="multiples of 100,000")
    shapes, data = SHAPES + [(count, 384) for count in parser.parse_args().counts], wordnet.load(CACHE)
    during_import(data)
    header = ["Memories", "Dimensions", "Load, s", "RSS, MB", "By vector, ms", "Recall@10", "By keyword, ms"]
    print_table("Scale", [*header, "After a kill, s", "Small user, over alone"], measure(data, shapes))


if __name__ == "__main__":
    main()
