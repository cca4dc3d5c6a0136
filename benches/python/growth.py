"""Times the work that should not grow with the store, at two sizes: `scripts/bench growth`."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

import stores
import wordnet
from daemon import CACHE, Client, Daemon, Fields, running, wire_vector
from encoder import MODEL
from timing import ROUNDS, Request, print_table, race, seconds_for
from wordnet import WordNet

SIZES = [10_000, 100_000]
TIMED = range(500)
# Index maintenance runs once a minute. Its first run after a write still has that write's work to do.
IDLE_SECONDS = 60
CONFIG = "memory_limit_mb = 2048"


def turns(data: WordNet, count: int) -> Iterator[Fields]:
    """Half of the turns are in one long session, and the others in sessions of 25."""
    for n, text in enumerate(data.texts[:count]):
        yield {"text": text, "session": "long" if n % 2 else str(n // 50), "embed": False}


def requests(daemon: Daemon, data: WordNet, count: int) -> dict[str, Request]:
    talker, collector = daemon.connect(f"talker {count}"), daemon.connect(f"collector {count}")
    talker.put_all(turns(data, count))
    collector.call("collection.configure", collection="full", max_items=count)
    facts = ({"text": text, "key": str(n)} for n, text in enumerate(data.texts[:count]))
    collector.put_all(fact | {"collection": "full", "embed": False} for fact in facts)
    return {
        "`session.list` of 10": lambda _: talker.call("session.list", limit=10),
        "`session.info` of the long session": lambda _: talker.call("session.info", session="long"),
        "`session.end` of the long session": lambda _: talker.call("session.end", session="long"),
        "`put` into a full collection": lambda n: collector.call("put", collection="full", value=n),
    }


def judge_discoveries(client: Client, data: WordNet, count: int) -> None:
    vectors = ({"vector": wire_vector(vector), "model": MODEL} for vector in data.vectors[:count])
    client.put_all(
        it | {"tier": "discovery", "text": text} for it, text in zip(vectors, data.texts, strict=False)
    )
    client.call("settle", timeout_ms=3_600_000)


def ms_after_kill(data: WordNet, count: int) -> list[float]:
    """The first kill comes right after the last write."""
    commands = [["get", "--key", "1"], ["recall", data.queries[0]]]
    with running(CONFIG) as daemon:
        stores.load_memoryd(daemon.connect(), data, count)
        first = daemon.seconds_after_kill(*commands[0])
        later = [median(daemon.seconds_after_kill(*command) for _ in range(ROUNDS)) for command in commands]
    return [1000 * seconds for seconds in [first, *later]]


def idle_wakeups(daemon: Daemon) -> float:
    """Counts how often a second the daemon's threads go back to sleep. This needs Linux."""
    threads = Path(f"/proc/{daemon.process().pid}/task")

    def sleeps() -> dict[Path, int]:
        statuses = {thread: (thread / "status").read_text() for thread in threads.iterdir()}
        return {
            it: int(text.split("\nvoluntary_ctxt_switches:")[1].split()[0]) for it, text in statuses.items()
        }

    time.sleep(IDLE_SECONDS + 5)
    before = sleeps()
    time.sleep(IDLE_SECONDS)
    return sum(count - before.get(thread, 0) for thread, count in sleeps().items()) / IDLE_SECONDS


def at_each_size(measure: Callable[[int], list[float]], names: list[str]) -> dict[str, list[float]]:
    return dict(zip(names, map(list, zip(*map(measure, SIZES), strict=True)), strict=True))


def main() -> None:
    data, times = wordnet.load(CACHE), {}
    with running(CONFIG) as daemon:
        small, large = (requests(daemon, data, count) for count in SIZES)
        for name in small:
            times[name] = [
                it.median for it in race({"small": small[name], "large": large[name]}, TIMED).values()
            ]

        def ms_for_each_discovery(count: int) -> list[float]:
            judge = partial(judge_discoveries, daemon.connect(f"finder {count}"), data, count // 5)
            return [1000 * seconds_for(judge) / (count // 5)]

        times |= at_each_size(ms_for_each_discovery, ["Novelty, for each of a fifth as many discoveries"])
        wakeups = idle_wakeups(daemon)
    after_kill = [
        "`get` after a kill that follows a bulk load",
        "`get` after a kill",
        "`recall` after a kill",
    ]
    times |= at_each_size(partial(ms_after_kill, data), after_kill)
    rows = [[name, *both, both[1] / both[0]] for name, both in times.items()]
    print_table("Median ms", ["", *(f"{count:,}" for count in SIZES), "Ratio"], rows)
    print(f"\nThe idle daemon wakes {wakeups:.1f} times a second")


if __name__ == "__main__":
    main()
