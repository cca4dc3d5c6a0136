"""Measures recall and context on labelled sets: `scripts/bench recall FOLDER`.

Each subfolder of FOLDER with pairs of `NAME.memories.jsonl` and `NAME.questions.jsonl` is one set, and each
pair is one user. `FOLDER/changes.jsonl` is a set of old and new statements.
"""

import argparse
import json
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import mean, median

from daemon import Client, Daemon, Fields, running
from timing import print_table

MODES = ["hybrid", "keyword", "semantic"]
UNRELATED = Path(__file__).with_name("unrelated.txt").read_text().splitlines()
# The old statements are a minute apart from this time on, and each new one is a month after its old one.
FIRST_STATEMENT_MS = 1_735_689_600_000
MINUTE_MS = 60_000
MONTH_MS = 30 * 24 * 60 * MINUTE_MS

# Maps the name of a measure to its result for each question.
Results = defaultdict[str, list[float]]


def read_lines(path: Path) -> list[Fields]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def keys_of(hits: list[Fields]) -> list[str]:
    return [hit["memory"]["key"] for hit in hits]


def context_of(client: Client, query: str) -> tuple[Fields, list[Fields]]:
    context = client.call("context", query=query, peek=True)
    return context, [memory for section in context["sections"].values() for memory in section]


def measure_context(client: Client, question: Fields, results: Results) -> None:
    context, memories = context_of(client, question["question"])
    cut = {omission["id"] for omission in context["omitted"]}
    shown = [memory for memory in memories if memory["key"] in question["evidence"]]
    results["context"].append(bool(shown))
    results["context, whole"].append(any(memory["id"] not in cut for memory in shown))
    results["tokens"].append(context["tokens"])
    results["empty"].append(not memories)


def measure_question(client: Client, question: Fields, sessions: dict[str, str], results: Results) -> None:
    evidence = set(question["evidence"])
    for mode in MODES:
        started = time.perf_counter()
        keys = keys_of(client.hits(query=question["question"], mode=mode, peek=True))
        results[f"{mode} ms"].append(1000 * (time.perf_counter() - started))
        results[f"{mode} any"].append(not evidence.isdisjoint(keys))
        results[f"{mode} all"].append(evidence.issubset(keys))
        if mode == "hybrid":
            results["first"].append(keys[0] in evidence)
            if question.get("outdated"):
                results["newer first"].append(keys[0] in evidence)
    if sessions:
        # A session ranks by its best turn.
        turns = keys_of(client.hits(query=question["question"], limit=100, fields=[], peek=True))
        ranked = list(dict.fromkeys(sessions[key] for key in turns))
        wanted = {sessions[key] for key in evidence if key in sessions}
        for count in [5, 10]:
            results[f"any of {count} sessions"].append(not wanted.isdisjoint(ranked[:count]))
            results[f"all of {count} sessions"].append(wanted.issubset(ranked[:count]))
    measure_context(client, question, results)


def measure_unrelated(client: Client, results: Results) -> None:
    results["unrelated"] += [bool(context_of(client, prompt)[1]) for prompt in UNRELATED]


def measure_set(daemon: Daemon, folder: Path) -> Results:
    results: Results = defaultdict(list)
    for memories in sorted(folder.glob("*.memories.jsonl")):
        name = memories.name.removesuffix(".memories.jsonl")
        user = f"{folder.name}-{name}"
        daemon.run("import", str(memories), "--user", user)
        client = daemon.connect(user)
        client.wait_for_embedding()
        sessions = {line["key"]: line["session"] for line in read_lines(memories) if "session" in line}
        for question in read_lines(folder / f"{name}.questions.jsonl"):
            measure_question(client, question, sessions, results)
        measure_unrelated(client, results)
    return results


def statements(pairs: list[Fields]) -> Iterator[Fields]:
    for age, later_ms in [("old", 0), ("new", MONTH_MS)]:
        for number, pair in enumerate(pairs):
            observed_at = FIRST_STATEMENT_MS + number * MINUTE_MS + later_ms
            yield {"key": f"{age} {number}", "text": pair[age], "observed_at": observed_at}


def measure_changes(daemon: Daemon, path: Path) -> Results:
    results: Results = defaultdict(list)
    pairs, client = read_lines(path), daemon.connect("changes")
    client.put_all(statements(pairs))
    client.wait_for_embedding()
    for number, pair in enumerate(pairs):
        evidence = f"{'new' if pair['changed'] else 'old'} {number}"
        measure_question(client, {"question": pair["question"], "evidence": [evidence]}, {}, results)
        keys = keys_of(client.hits(query=pair["question"], peek=True))
        if pair["changed"]:
            results["new in the top 5"].append(evidence in keys[:5])
        else:
            results["still first"].append(keys[0] == evidence)
    measure_unrelated(client, results)
    return results


def print_shares(title: str, sets: dict[str, Results], columns: dict[str, list[str]]) -> None:
    """Prints a row for each set that has any of the measures. A column may join several of them."""

    def cell(results: Results, measures: list[str]) -> str:
        return " / ".join(f"{100 * mean(results[it]):.1f}" for it in measures if results[it])

    rows = [[name, *(cell(results, it) for it in columns.values())] for name, results in sets.items()]
    print_table(f"{title}, in percent", ["Set", *columns], [row for row in rows if any(row[1:])])


def print_results(sets: dict[str, Results]) -> None:
    by_mode = {mode.capitalize(): [f"{mode} any", f"{mode} all"] for mode in MODES}
    print_shares("Any / all of the evidence in the top 10", sets, by_mode | {"Evidence first": ["first"]})
    by_session = {f"Top {it}": [f"any of {it} sessions", f"all of {it} sessions"] for it in [5, 10]}
    print_shares("Any / all of the evidence's sessions", sets, by_session)
    changes = {it.capitalize(): [it] for it in ["newer first", "new in the top 5", "still first"]}
    print_shares("Facts that change", sets, changes)
    contexts = {
        "Has evidence": ["context"],
        "Has it whole": ["context, whole"],
        "Empty": ["empty"],
        "Not empty for an unrelated prompt": ["unrelated"],
    }
    print_shares("The default context", sets, contexts)
    rows = [
        [
            name,
            len(it["first"]),
            median(it["hybrid ms"]),
            median(it["keyword ms"]),
            round(median(it["tokens"])),
        ]
        for name, it in sets.items()
    ]
    print_table("Medians", ["Set", "Questions", "Hybrid, ms", "Keyword, ms", "Context, tokens"], rows)


@contextmanager
def running_in(home: Path) -> Iterator[Daemon]:
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    daemon = Daemon(home.resolve())
    daemon.run("index", "list")
    try:
        yield daemon
    finally:
        daemon.run("stop")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--keep", type=Path, help="keep the store in this folder, so that it is embedded once"
    )
    parser.add_argument("--only", nargs="+", help="the names of the sets to measure")
    arguments = parser.parse_args()
    paths = sorted({path.parent for path in arguments.folder.glob("*/*.memories.jsonl")})
    paths += arguments.folder.glob("changes.jsonl")
    paths = [path for path in paths if not arguments.only or path.stem in arguments.only]
    if not paths:
        parser.error(f"{arguments.folder} holds no such sets")
    with running_in(arguments.keep) if arguments.keep else running() as daemon:
        print_results(
            {it.stem: (measure_set if it.is_dir() else measure_changes)(daemon, it) for it in paths}
        )


if __name__ == "__main__":
    main()
