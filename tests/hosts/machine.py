"""A new home folder with the three hosts in it, each pointed at the stand-in for its model."""

import json
import os
import shlex
import subprocess
from pathlib import Path

from model import Model, Step

BINARY = os.environ["MEMORYD_BINARY"]
HOSTS = ["claude-code", "codex", "gemini"]
HOOK_FILES = {
    "claude-code": ".claude/settings.json",
    "codex": ".codex/hooks.json",
    "gemini": ".gemini/settings.json",
}


class Machine:
    def __init__(self, home: Path) -> None:
        self.home, self.model = home, Model()
        self.variables = {
            "HOME": str(home),
            "PATH": os.environ["PATH"],
            "HF_HUB_CACHE": os.environ["HF_HUB_CACHE"],
            "ANTHROPIC_BASE_URL": self.model.url,
            "ANTHROPIC_API_KEY": "made-up",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "GOOGLE_GEMINI_BASE_URL": self.model.url,
            "GEMINI_API_KEY": "made-up",
            "MOCK_KEY": "made-up",
        }
        provider = f'name = "mock"\nbase_url = "{self.model.url}/v1"\nenv_key = "MOCK_KEY"\n'
        self.write(
            ".codex/config.toml",
            f'# A comment that must stay.\nmodel_provider = "mock"\n\n[model_providers.mock]\n{provider}',
        )
        security = {"auth": {"selectedType": "gemini-api-key"}, "folderTrust": {"enabled": False}}
        self.write(".gemini/settings.json", json.dumps({"security": security}))

    def write(self, name: str, text: str) -> None:
        (self.home / name).parent.mkdir(parents=True, exist_ok=True)
        (self.home / name).write_text(text)

    def run(self, *command: str, folder: str = "") -> str:
        ended = subprocess.run(
            command,
            cwd=self.home / folder,
            env=self.variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=180,
        )
        assert ended.returncode == 0, f"{command}: {ended.stdout}{ended.stderr}"
        return ended.stdout

    def memoryd(self, *arguments: str) -> str:
        return self.run(BINARY, *arguments)

    def record_events(self) -> None:
        """Adds a hook beside each of memoryd's, which appends the event to `events.jsonl`."""
        for host, name in HOOK_FILES.items():
            settings = json.loads((self.home / name).read_text())
            log = shlex.quote(str(self.home / "events.jsonl"))
            command = f'''printf '{{"host": "{host}", "event": %s}}\\n' "$(cat)" >> {log}'''
            for groups in settings["hooks"].values():
                groups[-1]["hooks"].append({"type": "command", "command": command})
            self.write(name, json.dumps(settings))

    def ask(self, host: str, folder: str, prompt: str, *script: Step, flags: tuple[str, ...] = ()) -> str:
        """Runs one turn, and returns all that the host sent to its model."""
        commands = {
            "claude-code": ["claude", "--allowedTools=Write,mcp__memoryd", *flags, "-p", prompt],
            # Only this test's own hooks are in the new home, so they need no review.
            "codex": [
                "codex",
                "exec",
                "--dangerously-bypass-hook-trust",
                "-s",
                "workspace-write",
                *flags,
                prompt,
            ],
            "gemini": ["gemini", "-m", "gemini-2.5-flash", "--yolo", *flags, "-p", prompt],
        }
        self.model.script, self.model.requests = list(script), []
        self.run(*commands[host], folder=folder)
        assert not self.model.script, f"{host} did not ask for {self.model.script}"
        return "\n".join(self.model.requests)
