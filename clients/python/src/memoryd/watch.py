"""Streams events as they happen, and calls handlers with them."""

import asyncio
import logging
import math
import threading
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator, Mapping
from typing import Any

from . import _wire
from ._connection import Connection
from ._modes import Awaited, M, Scoped, drain, finish, method, result_of
from ._operations import Operations
from .arguments import Duration
from .errors import MemorydError, TimedOut, Unavailable, from_reply
from .replies import Event

Handler = Callable[[Event], object]

_LOG = logging.getLogger("memoryd")
_RETRY_SECONDS = 0.2


class Watch(Scoped[M]):
    """A stream of events.

    It starts when it is entered or first read, and resumes from its `position` after the daemon restarts.
    """

    def __init__(self, client: Operations[M], given: Mapping[str, Any]) -> None:
        self._link, self._timeout, self._is_blocking = client._link, client._timeout, client._is_blocking
        self._request: _wire.Fields = {
            "id": 1,
            "op": "watch",
            "args": _wire.arguments(given),
            "user": client._user,
        }
        self._connection: Connection | None = None
        self._has_opened = self._is_closed = False
        #: Pass this to a later watch, to resume after the last event that was read.
        self.position: str | None = given.get("position")

    async def _open(self, deadline: float) -> Connection:
        # A reconnect must not start the daemon, or any open watch would undo `memoryd stop`.
        connection = await self._link.open(deadline, may_start=not self._has_opened)
        self._request["args"]["position"] = self.position
        opened = await connection.exchange(self._request, deadline)
        self.position = self.position or opened["position"]
        self._connection = connection
        self._has_opened = True
        return connection

    async def _enter(self) -> None:
        deadline = time.monotonic() + self._timeout
        while not self._has_opened:
            try:
                await self._open(deadline)
            except OSError:
                await self._link.waiting.sleep(_RETRY_SECONDS)

    async def _exit(self) -> None:
        self.close()

    def close(self) -> None:
        """Ends the watch. Any thread or task may call this."""
        self._is_closed = True
        connection, self._connection = self._connection, None
        if connection is not None:
            connection.interrupt()

    async def _next(self, deadline: float) -> Event | None:
        await self._enter()
        while not self._is_closed and time.monotonic() < deadline:
            try:
                if (connection := self._connection) is None:
                    await self._open(min(deadline, time.monotonic() + 1))
                    continue
                frame = await connection.receive(deadline)
                if "error" in frame:
                    self._connection = None
                    raise from_reply(frame["error"])
                self.position = frame["event"]["position"]
                return Event.of(frame["event"])
            except TimedOut:
                continue
            except (OSError, Unavailable):
                self._connection = None
                await self._link.waiting.sleep(0 if self._is_closed else _RETRY_SECONDS)
        return None

    @method
    async def next(self, timeout: Duration) -> Event | None:
        """Returns the next event, or None if none arrives within `timeout` or the watch is closed."""
        return await self._next(time.monotonic() + _wire.seconds(timeout))

    async def _events(self) -> AsyncGenerator[Event, None]:
        while event := await self._next(math.inf):
            yield event

    def __iter__(self) -> Iterator[Event]:
        self._require(is_blocking=True)
        return drain(self._events())

    def __aiter__(self) -> AsyncIterator[Event]:
        self._require(is_blocking=False)
        return self._events()


class Subscription:
    """Calls a handler with each event in order, on its own thread or, for an `AsyncClient`, in a task."""

    def __init__(
        self, watch: Watch[Awaited], handler: Handler, on_thread: bool, running: set["Subscription"]
    ) -> None:
        self._watch, self._handler, self._running = watch, handler, running
        #: The error that ended the subscription, if there was one.
        self.error: MemorydError | None = None
        running.add(self)
        if on_thread:
            threading.Thread(target=finish, args=[self._serve()], name="memoryd-handler", daemon=True).start()
        else:
            self._task = asyncio.create_task(self._serve())

    def close(self) -> None:
        self._watch.close()

    async def _serve(self) -> None:
        try:
            async for event in self._watch:
                if event.type == "gap":
                    _LOG.warning("a handler missed events that the daemon no longer keeps")
                    continue
                try:
                    await result_of(self._handler(event))
                except Exception:
                    _LOG.exception("a handler failed on a %s event", event.type)
        except MemorydError as error:
            self.error = error
            _LOG.error("a handler's watch ended: %s", error.code)
        finally:
            self.close()
            self._running.discard(self)
