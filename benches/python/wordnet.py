"""WordNet as a data set: definitions to store, example sentences to ask, and real vectors for both."""

import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tqdm import tqdm

from encoder import Encoder, Vectors

FOLDER = Path("/usr/share/wordnet")
MEMORIES = 100_000
QUERIES = 2_000


@dataclass(frozen=True)
class WordNet:
    texts: list[str]
    vectors: Vectors
    queries: list[str]
    query_vectors: Vectors
    # This holds, for each query, the position of the text that the query is an example of.
    answers: list[int]


def read_senses() -> list[tuple[str, str]]:
    """Returns each sense as `words: definition`, with its first example of three words or more."""
    senses = []
    for part in ["noun", "verb", "adj", "adv"]:
        for line in (FOLDER / f"data.{part}").read_text().splitlines():
            head, bar, gloss = line.partition(" | ")
            if not bar:
                continue
            fields = head.split()
            lemmas = fields[4 : 4 + 2 * int(fields[3], 16) : 2]
            words = ", ".join(lemma.split("(")[0].replace("_", " ") for lemma in lemmas)
            definition, *quoted = gloss.split('"')
            example = next((text for text in quoted[::2] if len(text.split()) >= 3), "")
            senses.append((f"{words}: {definition.rstrip(' ;')}", example))
    random.Random(1).shuffle(senses)
    return senses[:MEMORIES]


def load(cache: Path) -> WordNet:
    senses = read_senses()
    texts = [text for text, _ in senses]
    with_example = [position for position, (_, example) in enumerate(senses) if example]
    answers = random.Random(2).sample(with_example, QUERIES)
    queries = [senses[position][1] for position in answers]
    saved = cache / "wordnet.npy"
    if not saved.exists():
        with ThreadPoolExecutor() as threads:
            embedded = threads.map(Encoder(threads=1).embed, texts + queries)
            np.save(saved, list(tqdm(embedded, "Embedding, once", MEMORIES + QUERIES)))
    vectors = np.load(saved)
    return WordNet(texts, vectors[:MEMORIES], queries, vectors[MEMORIES:], answers)
