"""Runs a release daemon in a folder of its own, and provides a minimal client for it."""

import os
import socket
import subprocess
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgpack
import psutil

from encoder import Vectors
from timing import seconds_for

TARGET = Path(__file__).parents[2] / "target"
BINARY = Path(os.environ.get("MEMORYD_BINARY", TARGET / "release/memoryd"))
# The cache is beside the build, since the temporary folder may be in RAM, where a sync is free.
CACHE = TARGET / "bench"

Fields = dict[str, Any]


def wire_vector(vector: Vectors) -> Fields:
    return {"f32": vector.tobytes()}


class Client:
    def __init__(self, path: Path, user: str) -> None:
        self.path = path
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(str(path))
        self.replies = self.socket.makefile("rb")
        self.packer = msgpack.Packer()
        self.call("hello", protocol=1, user=user)

    def as_user(self, user: str) -> "Client":
        return Client(self.path, user)

    def send(self, op: str, arguments: Fields) -> None:
        body = self.packer.pack({"id": 1, "op": op, "args": arguments})
        self.socket.sendall(len(body).to_bytes(4) + body)

    def receive(self) -> Any:
        reply = msgpack.unpackb(self.replies.read(int.from_bytes(self.replies.read(4))))
        if "error" in reply:
            raise RuntimeError(reply["error"])
        return reply["ok"]

    def call(self, op: str, **arguments: Any) -> Any:
        self.send(op, arguments)
        return self.receive()

    def put_all(self, memories: Iterable[Fields]) -> None:
        """Stores in batches of 1,000, and builds each batch while the daemon stores the previous one."""
        puts = ({"op": "put", "args": memory} for memory in memories)
        self.send("count", {})
        while ops := list(islice(puts, 1000)):
            self.send("batch", {"ops": ops})
            self.receive()
        self.receive()

    def hits(self, limit: int = 10, **recall: Any) -> Any:
        recalled = self.call("recall", limit=limit, **recall)
        if "notice" in recalled:
            raise RuntimeError(recalled["notice"])
        return recalled["hits"]

    def keys(self, **recall: Any) -> list[int]:
        """Returns the keys of the top ten hits, which must be numbers."""
        return [int(hit["memory"]["key"]) for hit in self.hits(**recall)]

    def wait_for_embedding(self) -> None:
        while self.call("settle", timeout_ms=5000)["unembedded"]:
            if (model := self.call("info")["model"])["state"] == "unavailable":
                raise RuntimeError(model)


class Daemon:
    def __init__(self, home: Path) -> None:
        self.home = home
        self.socket = home / "memoryd.sock"
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("MEMORYD_")}
        self.variables = inherited | {"MEMORYD_HOME": str(home)}

    def run(self, *arguments: str) -> None:
        """Runs a `memoryd` command, which starts the daemon if it needs one."""
        subprocess.run([BINARY, *arguments, "--json"], env=self.variables, check=True, stdout=subprocess.PIPE)

    def connect(self, user: str = "default") -> Client:
        return Client(self.socket, user)

    def process(self) -> psutil.Process:
        return psutil.Process(self.connect("observer").call("info")["pid"])

    def resident_mb(self) -> float:
        return self.process().memory_info().rss / 2**20

    def seconds_after_kill(self, *command: str) -> float:
        """Kills the daemon, and times a command that has to start it again."""
        process = self.process()
        process.kill()
        with suppress(psutil.NoSuchProcess):
            while process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1:
                time.sleep(0.01)
        return seconds_for(lambda: self.run(*command))


@contextmanager
def running(config: str = "") -> Iterator[Daemon]:
    with TemporaryDirectory(dir=CACHE) as home:
        daemon = Daemon(Path(home))
        (daemon.home / "config.toml").write_text(config)
        daemon.run("index", "list")
        try:
            yield daemon
        finally:
            daemon.run("stop")
