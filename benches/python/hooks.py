"""Times whole runs of `memoryd hook`, with 100,000 memories in the project: `scripts/bench hooks`."""

import json
import subprocess
from collections.abc import Callable
from pathlib import Path

import wordnet
from daemon import BINARY, CACHE, Daemon, Fields, running, wire_vector
from encoder import MODEL
from timing import Request, Timing, print_race

EVENTS = 300
SESSION_TURNS = 50
# Every tenth memory is a fact, and the others are turns.
FACT_EVERY = 10


def memory(data: wordnet.WordNet, n: int) -> Fields:
    turn = {"session": f"past {n // SESSION_TURNS}", "author": ["user", "assistant"][n % 2]}
    fields = {"text": data.texts[n], "vector": wire_vector(data.vectors[n]), "model": MODEL}
    return fields | {"collection": "project:shop"} | (turn if n % FACT_EVERY else {})


def hook(daemon: Daemon, folder: Path, name: str, fields: Callable[[int], Fields]) -> Request:
    def fire(n: int) -> bytes:
        event = {"hook_event_name": name, "session_id": f"new {n % 20}", "cwd": str(folder)} | fields(n)
        command = [str(BINARY), "hook", "claude-code"]
        return subprocess.check_output(command, input=json.dumps(event).encode(), env=daemon.variables)

    return fire


def main() -> None:
    data = wordnet.load(CACHE)
    with running() as daemon:
        folder, client = daemon.home / "shop", daemon.connect()
        subprocess.run(["git", "init", "--quiet", folder], check=True)
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        subprocess.run(["git", *identity, "commit", "--allow-empty", "-qm", "Start"], cwd=folder, check=True)
        client.put_all(memory(data, n) for n in range(wordnet.MEMORIES))
        client.wait_for_embedding()
        client.hits(query="load the model")

        def prompt(words: int) -> Callable[[int], Fields]:
            return lambda n: {"prompt": " ".join(" ".join(data.queries[n + words :]).split()[:words])}

        def edit(n: int) -> Fields:
            return {"tool_name": "Edit", "tool_input": {"file_path": f"{folder}/{n}.rs"}}

        def reply(n: int) -> Fields:
            return {"last_assistant_message": " ".join(data.queries[n : n + 20])}

        contenders: dict[str, Request] = {
            "Starting Node, with an empty script": lambda _: subprocess.check_output(["node", "-e", ""]),
            "Start": hook(daemon, folder, "SessionStart", lambda _: {"source": "clear"}),
            "Prompt of 12 words": hook(daemon, folder, "UserPromptSubmit", prompt(12)),
            "Prompt of 50 words": hook(daemon, folder, "UserPromptSubmit", prompt(50)),
            "Edit": hook(daemon, folder, "PostToolUse", edit),
            "Reply": hook(daemon, folder, "Stop", reply),
        }
        timings = {name: Timing() for name in contenders}
        for n in range(EVENTS):
            for name, request in contenders.items():
                timings[name].add(request, [n])
                # A host's next event comes seconds later, when the last turn has been embedded.
                client.wait_for_embedding()
        print_race("One event, from the start of the process to its end", timings)
        for name in ["Start", "Prompt of 12 words", "Prompt of 50 words"]:
            print(f"{name}: {sum(map(bool, timings[name].answers.values()))} of {EVENTS} added memories")
        status = subprocess.check_output([BINARY, "status", "--json"], env=daemon.variables)
        if failures := json.loads(status)["hook_failures"]:
            raise RuntimeError(failures)


if __name__ == "__main__":
    main()
