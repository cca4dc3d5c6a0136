import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

import memoryd

ROOT = Path(__file__).parents[3]
BINARY = Path(os.environ.get("MEMORYD_BINARY", ROOT / "target/debug/memoryd")).absolute()


def eventually(is_so):
    deadline = time.monotonic() + 120
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Home:
    """A MEMORYD_HOME with the binary on the PATH, and no model."""

    def __init__(self, path):
        self.path = path
        self.socket = path / "memoryd.sock"

    def run(self, *arguments):
        return subprocess.run(
            [BINARY, *map(str, arguments)], check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    def is_listening(self):
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(self.socket)) == 0

    def kill(self):
        os.kill(memoryd.Client().info().pid, signal.SIGKILL)

    def set_clock(self, now):
        (self.path / "clock.new").write_text(str(int(now.timestamp() * 1000)))
        (self.path / "clock.new").rename(self.path / "clock")

    def python(self, code, *arguments):
        command = [sys.executable, "-c", code, *arguments]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, cwd=self.path).stdout


@pytest.fixture
def home(monkeypatch):
    # pytest's own folders can be too long for a socket's path.
    with tempfile.TemporaryDirectory() as folder:
        for name in [name for name in os.environ if name.startswith("MEMORYD_")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("MEMORYD_HOME", folder)
        monkeypatch.setenv("HF_HUB_CACHE", f"{folder}/models")
        monkeypatch.setenv("HF_HUB_OFFLINE", "1")
        monkeypatch.setenv("PYTHONPATH", str(ROOT / "clients/python/src"))
        monkeypatch.setenv("PATH", str(BINARY.parent), prepend=os.pathsep)
        home = Home(Path(folder))
        yield home
        home.run("stop")


@pytest.fixture
def memory(home):
    with memoryd.Client() as client:
        yield client


@pytest.fixture
def clock(home, monkeypatch):
    monkeypatch.setenv("MEMORYD_TEST_CLOCK", str(home.path / "clock"))
    return home.set_clock
