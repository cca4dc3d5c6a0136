"""Sends requests over a pool of connections, and retries them across a restart of the daemon."""

import errno
import os
import re
import time
import warnings
import weakref
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ._connection import Connection
from ._locate import start_daemon
from ._waiting import Waiting, time_left
from ._wire import Fields
from .errors import TimedOut, Unavailable

VERSION = "0.2.0"

#: These operations take a `request_key`, which makes a retry safe.
_KEYED = frozenset(
    {"put", "update", "delete", "batch", "import", "forget", "link", "unlink", "session.prune", "session.end"}
    | {"context.configure", "collection.configure", "discovery.configure", "index.create", "index.drop"}
    | {"notes.sync"}
)
#: These operations are never sent twice.
_UNREPEATABLE = frozenset({"token.create", "token.revoke", "key.rotate", "stop"})
#: How long to retry the daemon's own `unavailable`. It covers a restart, but fails soon on a full disk.
_UNAVAILABLE_SECONDS = 2.0
_RETRY_SECONDS = 0.02
_TRANSIENT_ERRORS = {
    errno.ENOENT,
    errno.ECONNREFUSED,
    errno.ECONNRESET,
    errno.EPIPE,
    errno.EAGAIN,
    errno.ENOTCONN,
    None,
}

_LINKS = weakref.WeakSet["Link"]()


def _renew_inherited() -> None:
    for link in list(_LINKS):
        link.close()
        # The parent's other threads may have held permits.
        link.waiting = type(link.waiting)()


os.register_at_fork(after_in_child=_renew_inherited)


def _version_numbers(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", version)[:3]]


@dataclass
class Target:
    socket: Path
    user: str
    agent: str | None
    token: str | None = field(repr=False)
    may_start: bool
    #: The client waits for a daemon that has answered before, since it may be restarting.
    has_answered: bool = False


class Link:
    def __init__(self, target: Target, waiting: Waiting) -> None:
        self.target, self.waiting = target, waiting
        self._idle: list[Connection] = []
        _LINKS.add(self)

    def close(self) -> None:
        self._idle.clear()

    async def _handshake(self, deadline: float) -> Connection:
        target = self.target
        hello = {"protocol": 1, "user": target.user, "agent": target.agent, "token": target.token}
        connection = Connection(target.socket, self.waiting)
        version = (await connection.exchange({"id": 1, "op": "hello", "args": hello}, deadline))["version"]
        target.has_answered = True
        if _version_numbers(version) < _version_numbers(VERSION):
            advice = "run `memoryd stop`, and the next call starts the installed one"
            warnings.warn(
                f"the running daemon is version {version}, and this client is {VERSION}; {advice}",
                stacklevel=1,
            )
        return connection

    async def open(self, deadline: float, may_start: bool = True) -> Connection:
        """Opens a connection outside the pool."""
        target = self.target
        while True:
            try:
                return await self._handshake(deadline)
            except OSError as error:
                if error.errno not in _TRANSIENT_ERRORS or "too long" in str(error):
                    raise Unavailable(f"cannot connect to {target.socket}: {error}") from None
                is_absent = isinstance(error, FileNotFoundError | ConnectionRefusedError)
            if is_absent and may_start and target.may_start:
                start = (target.socket, target.user, target.token, time_left(deadline))
                if await self.waiting.run(start_daemon, *start):
                    continue
            problem = f"no daemon answers on {target.socket}"
            if is_absent and not target.has_answered:
                raise Unavailable(f"{problem}; run `memoryd start`, or put `memoryd` on the PATH")
            if time.monotonic() >= deadline:
                raise TimedOut(problem)
            await self.waiting.sleep(_RETRY_SECONDS)

    async def call(self, op: str, arguments: Fields, user: str | None, timeout: float) -> Any:
        deadline = time.monotonic() + timeout
        give_up = None
        if op in _KEYED and arguments.get("request_key") is None:
            arguments["request_key"] = os.urandom(16).hex()
        request = {"id": 1, "op": op, "args": arguments}
        if user is not None:
            request["user"] = user
        release_permit = await self.waiting.acquire_permit(timeout)
        try:
            if op in _UNREPEATABLE:
                return await self._call_once(request, deadline)
            while True:
                try:
                    connection = self._idle.pop()
                except IndexError:
                    connection = None
                connection = connection or await self.open(deadline)
                try:
                    return await connection.exchange(request, deadline)
                except OSError:
                    # The idle connections led to the same daemon, so they are lost too.
                    self.close()
                except TimedOut:
                    raise
                except Unavailable:
                    give_up = give_up or min(deadline, time.monotonic() + _UNAVAILABLE_SECONDS)
                    if time.monotonic() + _RETRY_SECONDS >= give_up:
                        raise
                finally:
                    if connection.is_clean:
                        self._idle.append(connection)
                    else:
                        connection.close()
                await self.waiting.sleep(min(_RETRY_SECONDS, time_left(deadline)))
        except Unavailable as error:
            error.request_key = arguments.get("request_key")
            raise
        finally:
            release_permit(None)

    async def _call_once(self, request: Fields, deadline: float) -> Any:
        """Sends the request on a new connection, because an idle one may have been lost."""
        connection = await self.open(deadline, may_start=request["op"] != "stop")
        try:
            return await connection.exchange(request, deadline)
        except OSError:
            raise Unavailable(f"the connection was lost, and `{request['op']}` may have been done") from None
        finally:
            connection.close()
