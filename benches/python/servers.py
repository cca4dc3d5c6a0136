"""Runs Redis and PostgreSQL, each on a Unix socket in its own folder, and each syncing every write."""

import os
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from socket import AF_UNIX
from socket import socket as Socket
from tempfile import TemporaryDirectory
from typing import Any

import hiredis
import psycopg
import redis
from pgvector.psycopg import register_vector

from daemon import CACHE

Postgres = psycopg.Connection[tuple[Any, ...]]


@contextmanager
def serving(command: list[str], socket: Path, user: str | None = None) -> Iterator[None]:
    with subprocess.Popen(command, user=user, cwd=socket.parent, stdout=subprocess.DEVNULL) as server:
        try:
            while not socket.exists():
                if server.poll() is not None:
                    raise RuntimeError(f"{command[0]} did not start")
                time.sleep(0.05)
            yield
        finally:
            server.send_signal(signal.SIGINT)


class BareRedis:
    """Sends one command on a plain socket, as the memoryd client does, and reads a status or a string."""

    def __init__(self, path: Path) -> None:
        self.socket = Socket(AF_UNIX)
        self.socket.connect(str(path))
        self.replies = self.socket.makefile("rb")

    def call(self, *command: str) -> bytes:
        # The type stub of hiredis allows only a tuple of one item.
        self.socket.sendall(hiredis.pack_command(command))  # type: ignore[arg-type]
        line = self.replies.readline()
        if line.startswith(b"-"):
            raise RuntimeError(line)
        return self.replies.read(int(line[1:]) + 2)[:-2] if line.startswith(b"$") else line


class Redis:
    """A redis-py connection with hiredis, for pipelines and nested replies."""

    def __init__(self, socket: Path) -> None:
        self.socket = socket
        connect: Any = redis.UnixDomainSocketConnection
        self.connection = connect(str(socket), socket_timeout=None, protocol=2)

    def call(self, *command: object) -> Any:
        self.connection.send_command(*command)
        return self.connection.read_response()

    def call_all(self, commands: list[tuple[object, ...]]) -> None:
        self.connection.send_packed_command(self.connection.pack_commands(commands))
        for _ in commands:
            self.connection.read_response()


@contextmanager
def redis_server() -> Iterator[Redis]:
    with TemporaryDirectory(dir=CACHE) as folder:
        socket = Path(folder, "redis.sock")
        durable = ["--appendonly", "yes", "--appendfsync", "always", "--auto-aof-rewrite-percentage", "0"]
        with serving(
            ["redis-server", "--port", "0", "--unixsocket", str(socket), "--save", "", *durable], socket
        ):
            yield Redis(socket)


@contextmanager
def postgres_server() -> Iterator[Postgres]:
    # PostgreSQL refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None
    settings = {
        "listen_addresses": "",
        "shared_buffers": "1GB",
        "maintenance_work_mem": "1GB",
        "max_wal_size": "4GB",
        "jit": "off",
        "log_min_messages": "panic",
    }
    with TemporaryDirectory(dir=CACHE) as folder:
        if user:
            shutil.chown(folder, user)
        subprocess.run(
            ["initdb", "-U", "bench", "-A", "trust", folder], user=user, check=True, capture_output=True
        )
        command = [
            "postgres",
            "-D",
            folder,
            "-k",
            folder,
            *(f"--{name}={it}" for name, it in settings.items()),
        ]
        with serving(command, Path(folder, ".s.PGSQL.5432"), user):
            while subprocess.run(["pg_isready", "-q", "-h", folder], check=False).returncode:
                time.sleep(0.05)
            with psycopg.connect(host=folder, user="bench", dbname="postgres", autocommit=True) as database:
                database.execute("CREATE EXTENSION vector")
                register_vector(database)
                yield database
