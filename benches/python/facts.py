"""Measures recall of facts and names among 100,000, and errors of relevance: `scripts/bench facts`."""

import numpy as np

import stores
import wordnet
from daemon import CACHE, Client, Fields, running, wire_vector
from encoder import MODEL
from recall import UNRELATED
from timing import print_table
from wordnet import MEMORIES, WordNet

SIZES = [3, 30, 300, 3000, 30_000, MEMORIES]
# The errors for each size come from at most this many sentences.
SENTENCES = 300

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


def sense(data: WordNet, position: int) -> Fields:
    vector = wire_vector(data.vectors[position])
    return {"key": str(position), "text": data.texts[position], "vector": vector, "model": MODEL}


def by_size(client: Client, data: WordNet) -> None:
    """Counts the errors of `only_relevant` both ways. A small size is measured in several stores."""
    rows = []
    sentences = dict(zip(data.answers, data.queries, strict=True))
    others = [position for position in range(MEMORIES) if position not in sentences]
    for size in SIZES:
        missed, unrelated = [], []
        for start in range(0, SENTENCES, size):
            asked = data.answers[start:SENTENCES][:size]
            part = client if size == MEMORIES else client.as_user(f"{size} from {start}")
            if size < MEMORIES:
                part.put_all(sense(data, position) for position in asked + others[: size - len(asked)])
            for answer in asked:
                if answer in part.keys(query=sentences[answer])[:1]:
                    missed.append(answer not in part.keys(query=sentences[answer], only_relevant=True))
            if start < 10 * size:
                unrelated += [bool(part.hits(query=prompt, only_relevant=True)) for prompt in UNRELATED]
        rows.append([size, 100 * np.mean(missed), 100 * np.mean(unrelated)])
    header = ["Memories", "The right sense is first, but left out, %", "An unrelated prompt gets a hit, %"]
    print_table("Errors of relevance", header, rows)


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
