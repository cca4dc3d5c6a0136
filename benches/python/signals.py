"""Measures each signal's contribution on labelled conversations: `scripts/bench signals FOLDER`.

It reads each hit's explanation. Weights are fitted as multiples of the built-in ones, on all conversations
but one, and scored on that one.
"""

import argparse
import json
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax

from daemon import Client, Fields, running
from timing import print_table

EVIDENCE = ["words", "meaning", "neighbours", "session", "length", "reply"]
PARTS = [*EVIDENCE, "topic", "instruction", "author", "date", "when", "exact", "repeat", "later"]
CANDIDATES = 200

Floats = NDArray[np.float64]


@dataclass
class Question:
    conversation: str
    # `parts` has a row for each candidate, and `is_evidence` says whether that candidate is evidence.
    parts: Floats
    is_evidence: NDArray[np.bool_]
    evidence: int

    def found(self, weights: Floats) -> tuple[bool, bool, bool]:
        top = self.is_evidence[np.argsort(-self.parts @ weights, kind="stable")[:10]]
        return bool(top.any()), top.sum() == self.evidence, top[0]


def ask(client: Client, conversation: str, line: Fields, limit: int, rerank: bool) -> Question:
    hits = client.hits(query=line["question"], explain=True, limit=limit, rerank=rerank)
    parts = [[hit["explanation"][part] for part in [*PARTS, "rerank"]] for hit in hits]
    is_evidence = [hit["memory"]["key"] in line["evidence"] for hit in hits]
    return Question(conversation, np.array(parts), np.array(is_evidence), len(line["evidence"]))


def fit(questions: list[Question]) -> Floats:
    """Returns the weights that maximise the softmax likelihood of the evidence."""

    def loss(weights: Floats) -> tuple[float, Floats]:
        total, gradient = 0.0, np.zeros_like(weights)
        for question in questions:
            odds, wanted = log_softmax(question.parts @ weights), question.is_evidence / question.evidence
            total -= float(wanted @ odds)
            gradient += (wanted.sum() * np.exp(odds) - wanted) @ question.parts
        return total, gradient

    weights: Floats = minimize(loss, np.full(len(PARTS) + 1, 10.0), jac=True, method="L-BFGS-B").x
    return weights


def row(name: str, found: list[tuple[bool, bool, bool]]) -> list[object]:
    return [name, *100 * np.mean(found, axis=0)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--config", default="", help="the daemon's settings, as TOML")
    parser.add_argument("--rerank", action="store_true", help="also ask with the cross-encoder")
    arguments = parser.parse_args()
    built_in = np.ones(len(PARTS) + 1)
    questions: list[Question] = []
    reranked: list[Question] = []
    rerank_seconds = 0.0

    with running(arguments.config) as daemon:
        for memories in sorted(arguments.folder.glob("*.memories.jsonl")):
            name = memories.name.split(".")[0]
            daemon.run("import", str(memories), "--user", name)
            client = daemon.connect(name)
            client.wait_for_embedding()
            lines = list(
                map(json.loads, (arguments.folder / f"{name}.questions.jsonl").read_text().splitlines())
            )
            questions += [ask(client, name, line, CANDIDATES, rerank=False) for line in lines]
            if arguments.rerank:
                while "downloading" in client.call("recall", query="a", rerank=True).get("notice", ""):
                    time.sleep(1)
                started = time.perf_counter()
                reranked += [ask(client, name, line, 10, rerank=True) for line in lines]
                rerank_seconds += time.perf_counter() - started

    rows = [row("Built-in weights", [question.found(built_in) for question in questions])]
    names = {question.conversation for question in questions}
    fitted = {name: fit([it for it in questions if it.conversation != name]) for name in names}
    rows.append(
        row("Fitted without the conversation", [it.found(fitted[it.conversation]) for it in questions])
    )
    for position, part in enumerate(PARTS):
        without = built_in * (np.arange(len(built_in)) != position)
        rows.append(row(f"Without `{part}`", [question.found(without) for question in questions]))
    if reranked:
        name = f"With `rerank`, at {1000 * rerank_seconds / len(reranked):.0f} ms a question"
        rows.append(row(name, [question.found(built_in) for question in reranked]))
    print_table("Evidence in the top 10", ["", "Any, %", "All, %", "First, %"], rows)

    weights = fit(questions)[: len(PARTS)]
    print_table(
        "Fitted on all, as multiples of the built-in weights", PARTS, [(weights / weights[0]).tolist()]
    )


if __name__ == "__main__":
    main()
