"""Measures how soon a followed folder, and a saved edit in it, can be searched: `scripts/bench notes`."""

import random
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from daemon import Client, running
from timing import print_table, seconds_for
from wordnet import read_senses

FILES = 10_000
BULLETS = 5
FOLDERS = 100
EDITS = 30
POLL_SECONDS = 0.02
TIMEOUT_SECONDS = 600


def write_notes(folder: Path) -> list[Path]:
    texts = [text for text, _ in read_senses()]
    paths = [folder / f"topic {number % FOLDERS}" / f"page{number}.md" for number in range(FILES)]
    for number, path in enumerate(paths):
        bullets = "".join(f"- {text}\n" for text in texts[number * BULLETS : (number + 1) * BULLETS])
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"---\ndate: 2024-05-08\ntags: [words]\n---\n# Definitions\n\n{bullets}")
    return paths


def wait_until(is_so: Callable[[], bool]) -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not is_so():
        if time.monotonic() > deadline:
            raise TimeoutError("the daemon did not follow the folder")
        time.sleep(POLL_SECONDS)


def finds(client: Client, word: str, path: Path) -> bool:
    hits = client.call("recall", query=word, mode="keyword")["hits"]
    return any(hit["memory"]["meta"]["file"] == str(path) for hit in hits)


def edit(client: Client, path: Path, word: str) -> None:
    path.write_text(path.read_text().replace("\n- ", f"\n- {word} ", 1))
    wait_until(partial(finds, client, word, path))


def main() -> None:
    with running() as daemon:
        client, paths = daemon.connect(), write_notes(daemon.home.resolve() / "notes")

        def follow() -> None:
            (daemon.home / "config.toml").write_text("[[sources]]\npath = 'notes'")
            wait_until(lambda: client.call("count")["count"] == FILES * BULLETS)
            wait_until(partial(finds, client, max(paths).stem, max(paths)))

        first = seconds_for(follow)
        edited = enumerate(random.Random(1).sample(paths, EDITS))
        edits = sorted(seconds_for(partial(edit, client, path, f"edit{n}")) for n, path in edited)
        daemon.run("stop")

        def catch_up() -> None:
            daemon.run("index", "list")
            edit(daemon.connect(), max(paths), "restarted")

        rows = [
            [f"{FILES:,} files are searchable", first, 60],
            ["A saved edit, median", edits[EDITS // 2], 2],
            ["A saved edit, slowest", edits[-1], 2],
            ["A start, until an edit to the last file is searchable", seconds_for(catch_up), ""],
        ]
    print_table("Following a folder", ["", "Seconds", "Target"], rows)


if __name__ == "__main__":
    main()
