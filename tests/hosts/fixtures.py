"""Copies the events and transcripts of a run to tests/data/hosts, for the tests that CI runs."""

import json
import shutil
from pathlib import Path

from machine import BINARY

FIXTURES = Path(__file__).parents[1] / "data" / "hosts"
TRANSCRIPTS = [".claude/projects", ".codex/sessions", ".gemini/tmp"]
# A longer text or line is a host's own prompt, or describes its tools.
TEXT_CHARACTERS = 300
LINE_CHARACTERS = 1200


def shortened(value, depth):
    """Keeps `depth` levels of a value, and the two ends of each long text that memoryd does not read."""
    if isinstance(value, dict):
        return {name: shortened(item, depth - 1) for name, item in value.items() if depth}
    if isinstance(value, list):
        return [shortened(item, depth - 1) for item in value if depth]
    if isinstance(value, str) and len(value) > TEXT_CHARACTERS:
        is_read = depth > 2 and any(it in value for it in ["[memoryd:", "was planning", "Plan the search"])
        return value if is_read else f"{value[:40]} … {value[-40:]}"
    return value


def trimmed(text):
    line = json.loads(text)
    role = line.get("payload", {}).get("role", line.get("type", "user"))
    is_whole = len(text) < LINE_CHARACTERS or role in ["user", "assistant", "gemini", "compacted"]
    return json.dumps(shortened(line, 100 if is_whole else 2), separators=(",", ":"), ensure_ascii=False)


def record(home, secret):
    dashed = "".join(it if it.isalnum() else "-" for it in str(home))
    shutil.rmtree(FIXTURES, ignore_errors=True)
    files = [it for folder in TRANSCRIPTS for it in (home / folder).rglob("*")]
    for source in [home / "events.jsonl", *files]:
        if source.suffix != ".jsonl" and source.name != ".project_root":
            continue
        text = source.read_text().replace(secret, "{SECRET}").replace(BINARY, "memoryd")
        text = text.replace(str(home), "{HOME}").replace(dashed, "-home")
        if source.suffix == ".jsonl":
            text = "".join(trimmed(line) + "\n" for line in text.splitlines())
        target = FIXTURES / str(source.relative_to(home)).removeprefix(".").replace(dashed, "-home")
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(text)
