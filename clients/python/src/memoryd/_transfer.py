"""Moves a backup between the daemon and a file, on a connection of its own."""

import os
import time
from collections.abc import Mapping
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, Any

from . import _wire
from ._link import Link
from .errors import Unavailable

_PART_BYTES = 1 << 20


def _publish(temporary: IO[bytes], path: Path) -> None:
    temporary.flush()
    os.fsync(temporary.fileno())
    # Unlike a rename, this never replaces a file, which might be the only copy of an archive.
    os.link(temporary.name, path)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


class Transfer:
    def __init__(self, link: Link, timeout: float) -> None:
        self._link, self._timeout = link, timeout

    async def __aenter__(self) -> "Transfer":
        self._connection = await self._link.open(time.monotonic() + self._timeout)
        return self

    async def __aexit__(self, *failure: object) -> None:
        self._connection.close()

    async def call(self, op: str, given: Mapping[str, Any]) -> _wire.Fields:
        request = {"id": 1, "op": op, "args": _wire.arguments(given)}
        try:
            return dict(await self._connection.exchange(request, time.monotonic() + self._timeout))
        except OSError:
            raise Unavailable("the connection was lost during the transfer") from None

    async def save(self, path: str | os.PathLike[str], given: Mapping[str, Any]) -> _wire.Fields:
        begun = await self.call("backup.begin", given)
        part: _wire.Fields = {}
        with NamedTemporaryFile(dir=Path(path).parent, prefix=".") as temporary:
            while not part.get("end"):
                part = await self.call("backup.read", {})
                await self._link.waiting.run(temporary.write, part["bytes"])
            await self._link.waiting.run(_publish, temporary, Path(path))
        return begun | {name: part[name] for name in ("memories", "users", "damaged") if name in part}

    async def send(self, path: str | os.PathLike[str]) -> _wire.Fields:
        with open(path, "rb") as file:
            while part := await self._link.waiting.run(file.read, _PART_BYTES):
                await self.call("backup.write", {"bytes": part})
        return await self.call("backup.write", {"end": True})
