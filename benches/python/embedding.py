"""Times the embedding of a backlog, alone and beside busy programs: `scripts/bench embedding`."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from statistics import median

from daemon import Client, Daemon, running
from encoder import Encoder
from timing import ROUNDS, Timing, print_table, seconds_for
from wordnet import read_senses

TEXTS = 2000
BATCH_SIZES = [8, 32]
CORES = len(os.sched_getaffinity(0))


@contextmanager
def busy_cores() -> Iterator[None]:
    with ExitStack() as stack:
        for _ in range(CORES):
            program = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(program.kill)
        yield


def embed_backlog(client: Client, texts: list[str]) -> None:
    client.put_all({"text": text} for text in texts)
    client.wait_for_embedding()


def recall_after_put(client: Client, senses: list[tuple[str, str]]) -> float:
    """Returns the median time of a recall that has to wait for the last text to be embedded."""
    timing = Timing()
    for number, (text, _) in enumerate(senses):
        client.call("put", text=f"Note: {text}")
        timing.add(lambda n: client.hits(query=senses[n][1]), [number])
    return timing.median


def measure_round(daemon: Daemon, encoder: Encoder, senses: list[tuple[str, str]], name: str) -> list[float]:
    texts, asked = [text for text, _ in senses], [sense for sense in senses if sense[1]][:50]
    alone, beside = daemon.connect(f"alone {name}"), daemon.connect(f"beside {name}")
    theirs = min(seconds_for(partial(encoder.embed_all, texts, size)) for size in BATCH_SIZES)
    figures = [theirs, seconds_for(partial(embed_backlog, alone, texts)), recall_after_put(alone, asked)]
    with busy_cores():
        return [*figures, seconds_for(partial(embed_backlog, beside, texts)), recall_after_put(beside, asked)]


def main() -> None:
    senses, encoder = read_senses(), Encoder(threads=CORES)
    with running() as daemon:
        embed_backlog(daemon.connect(), ["This loads the model."])
        rounds = [measure_round(daemon, encoder, senses[n * TEXTS :][:TEXTS], str(n)) for n in range(ROUNDS)]
    theirs, alone, recall_alone, beside, recall_beside = (median(it) for it in zip(*rounds, strict=True))
    rates = {"memoryd": alone, "onnxruntime, batched": theirs, "memoryd, beside busy programs": beside}
    rows = [[name, round(TEXTS / seconds), seconds / alone] for name, seconds in rates.items()]
    print_table("Embedding a backlog", ["", "Texts a second", "Time, relative"], rows)
    rows = [
        ["Alone", recall_alone, 1.0],
        ["Beside busy programs", recall_beside, recall_beside / recall_alone],
    ]
    print_table("A recall after a put", ["", "Median ms", "Time, relative"], rows)


if __name__ == "__main__":
    main()
