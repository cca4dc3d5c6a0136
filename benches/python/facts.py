"""Measures recall of facts and exact names among 100,000, and the scores of misses: `scripts/bench facts`."""

import numpy as np

import stores
import wordnet
from daemon import CACHE, Client, running
from timing import print_table
from wordnet import MEMORIES, WordNet

THRESHOLDS = [0.2, 0.3, 0.35, 0.4]

# Each entry has a query, the memory that it must find first, and a near miss.
LITERALS = [
    ("ERR_CONN_RESET", "Uploads fail with ERR_CONN_RESET behind the office proxy", "conn reset err"),
    ("src/db.rs", "The pool's size is hard-coded in src/db.rs:42, and should be a setting", "src/db.py"),
    ("LiFePO4", "The second battery in the van is LiFePO₄, bought last spring", "LiFePO battery"),
    ("Co", "Doping the third sample with Co raised its capacity", "CO"),
]


def by_mode(client: Client, data: WordNet) -> None:
    rows = []
    for mode in ["hybrid", "keyword", "semantic"]:
        found = np.array(
            [(client.keys(query=query, mode=mode) + [-1] * 10)[:10] for query in data.queries]
        ) == np.array(data.answers).reshape(-1, 1)
        rows.append([mode, 100 * found[:, 0].mean(), 100 * found.any(axis=1).mean()])
    print_table("The definition that a sentence is an example of", ["", "First, %", "In the top 10, %"], rows)


def passing(name: str, scores: list[float]) -> list[object]:
    return [
        name,
        np.median(scores),
        *(100 * np.mean(np.array(scores) >= threshold) for threshold in THRESHOLDS),
    ]


def print_passing(rows: list[list[object]]) -> None:
    header = ["", "Median", *(f"From {threshold}, %" for threshold in THRESHOLDS)]
    print_table("The best hit's score", header, rows)


def by_size(client: Client, data: WordNet) -> None:
    """For each size, queries with sentences whose definition is not among the stored memories."""
    rows = []
    for size in [3, 100, 10_000]:
        part = client.as_user(f"first {size}")
        stores.load_memoryd(part, data, size)
        queries = [query for query, answer in zip(data.queries, data.answers, strict=True) if answer >= size]
        rows.append(passing(f"No answer among {size:,}", [part.hits(query=it)[0]["score"] for it in queries]))
    hits = [
        (client.hits(query=query)[0], answer)
        for query, answer in zip(data.queries, data.answers, strict=True)
    ]
    right = [hit["score"] for hit, answer in hits if hit["memory"]["key"] == str(answer)]
    print_passing([*rows, passing(f"The right one of {MEMORIES:,}", right)])


def literals(client: Client) -> None:
    client.put_all({"text": text} for _, *texts in LITERALS for text in texts)
    client.wait_for_embedding()
    rows = []
    for query, _, miss in LITERALS:
        hits = client.hits(query=query, limit=100)
        scores = {hit["memory"]["text"]: hit["score"] for hit in hits}
        rows.append([query, hits[0]["memory"]["text"][:70], hits[0]["score"], scores.get(miss)])
    print_table("Exact names", ["Query", "First hit", "Its score", "The near miss's"], rows)


def main() -> None:
    data = wordnet.load(CACHE)
    with running() as daemon:
        client = daemon.connect()
        stores.load_memoryd(client, data)
        by_mode(client, data)
        by_size(client, data)
        literals(client)


if __name__ == "__main__":
    main()
