"""One socket, with one request on it at a time."""

import contextlib
import os
import socket
import struct
import sys
import weakref
from pathlib import Path
from typing import Any

import msgpack

from . import _wire
from ._waiting import Waiting, time_left
from .errors import InvalidRequest, MemorydError, TooLarge, Unauthorized, from_reply

FRAME_BYTES = 64 << 20
_CHUNK_BYTES = 64 << 10
_PATH_BYTES = 103 if sys.platform == "darwin" else 107

_OPEN = weakref.WeakSet["Connection"]()


def _close_inherited() -> None:
    for connection in list(_OPEN):
        connection.close()


# A child that used its parent's socket would take the parent's replies.
os.register_at_fork(after_in_child=_close_inherited)


def _peer(stream: socket.socket) -> int:
    if sys.platform == "darwin":
        credentials = stream.getsockopt(0, socket.LOCAL_PEERCRED, 76)
    else:
        credentials = stream.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    # On both systems the user follows one other 32-bit field.
    return int(struct.unpack_from("II", credentials)[1])


def _new_packer() -> msgpack.Packer:
    return msgpack.Packer(default=_wire.plain, datetime=True)


class Connection:
    """A connection to the daemon. Its methods raise `OSError` when the connection is lost."""

    def __init__(self, path: Path, waiting: Waiting) -> None:
        self._stream, self._waiting = socket.socket(socket.AF_UNIX), waiting
        self._packer, self._received = _new_packer(), bytearray()
        #: This is false while a reply is pending, since the next request would mistake it for its own.
        self.is_clean = True
        _OPEN.add(self)
        try:
            waiting.prepare(self._stream)
            # A path that is too long for a socket can be a link to a shorter one.
            self._stream.connect(os.path.realpath(path) if len(bytes(path)) > _PATH_BYTES else str(path))
            if (owner := _peer(self._stream)) != os.geteuid():
                raise Unauthorized(
                    f"{path} belongs to another OS user (uid {owner}), so nothing was sent to it"
                )
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        if hasattr(self, "_stream"):
            self._stream.close()

    __del__ = close

    def interrupt(self) -> None:
        """Wakes any caller that is waiting on the socket."""
        with contextlib.suppress(OSError):
            self._stream.shutdown(socket.SHUT_RDWR)

    async def exchange(self, request: _wire.Fields, deadline: float) -> Any:
        try:
            body = self._packer.pack(request)
        except (TypeError, ValueError, OverflowError) as error:
            raise InvalidRequest(f"the request cannot be sent: {error}") from None
        if (length := len(body)) > _CHUNK_BYTES:
            # A packer keeps its largest buffer.
            self._packer = _new_packer()
            if length > FRAME_BYTES:
                raise TooLarge(f"the request is {length} bytes; the limit is {FRAME_BYTES}")
        self.is_clean = False
        unsent: bytes | memoryview = length.to_bytes(4, "big") + body
        while True:
            try:
                if (sent := self._stream.send(unsent)) == len(unsent):
                    break
                unsent = memoryview(unsent)[sent:]
                time_left(deadline)
            except BlockingIOError:
                await self._waiting.until_ready(self._stream, deadline, to_write=True)
        reply = await self.receive(deadline)
        self.is_clean = reply["id"] is not None
        if "error" in reply:
            raise from_reply(reply["error"])
        return reply["ok"]

    async def receive(self, deadline: float) -> Any:
        received = self._received
        while len(received) < 4 or len(received) < (end := 4 + int.from_bytes(received[:4], "big")):
            if received:
                time_left(deadline)
            try:
                chunk = self._stream.recv(_CHUNK_BYTES)
            except BlockingIOError:
                await self._waiting.until_ready(self._stream, deadline, to_write=False)
                continue
            if not chunk:
                raise ConnectionResetError("the daemon closed the connection")
            received += chunk
        body = received[4:end]
        del received[:end]
        try:
            return msgpack.unpackb(body, strict_map_key=False, timestamp=3)
        except (TypeError, ValueError, OverflowError) as error:
            failure = MemorydError(f"the reply holds a value that Python cannot represent: {error}")
            failure.code = "unsupported"
            raise failure from None
