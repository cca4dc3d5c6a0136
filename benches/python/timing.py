"""Times several contenders on the same requests, and prints tables."""

import gc
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from tabulate import tabulate

# The contenders alternate for this many rounds, so that a slow period of the machine affects all of them.
ROUNDS = 5

# Both take the number of a request. A search returns the positions of its hits.
Request = Callable[[int], object]
Search = Callable[[int], list[int]]


@dataclass
class Timing:
    milliseconds: list[float] = field(default_factory=list)
    answers: dict[int, object] = field(default_factory=dict)

    @property
    def median(self) -> float:
        return float(np.median(self.milliseconds))

    @property
    def p99(self) -> float:
        return float(np.percentile(self.milliseconds, 99))

    def recall(self, truths: Sequence[set[int]]) -> float:
        """Returns the mean share of each request's right answers that were found."""
        found = {number: hits for number, hits in self.answers.items() if isinstance(hits, list)}
        return float(
            np.mean([len(truths[n].intersection(hits)) / len(truths[n]) for n, hits in found.items()])
        )

    def add(self, request: Request, numbers: Iterable[int]) -> "Timing":
        gc.disable()
        for number in numbers:
            started = time.perf_counter()
            answer = request(number)
            self.milliseconds.append(1000 * (time.perf_counter() - started))
            self.answers[number] = answer
        gc.enable()
        return self


def race(contenders: Mapping[str, Request], numbers: range) -> dict[str, Timing]:
    """Each contender gets each request once."""
    timings = {name: Timing() for name in contenders}
    for round_number in range(ROUNDS):
        for name, request in contenders.items():
            timings[name].add(request, numbers[round_number::ROUNDS])
    return timings


def seconds_for(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n{title}\n\n{tabulate(rows, header, 'github', floatfmt='.3g', intfmt=',')}", flush=True)


def print_race(title: str, timings: Mapping[str, Timing], truths: Sequence[set[int]] = ()) -> None:
    """The ratio is each median divided by the first contender's median."""
    first = next(iter(timings.values())).median
    rows = [
        [name, timing.median, timing.p99, timing.recall(truths) if truths else "", timing.median / first]
        for name, timing in timings.items()
    ]
    print_table(title, ["", "Median ms", "99th ms", "Recall@10", "Ratio"], rows)
