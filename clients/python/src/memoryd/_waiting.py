"""The two ways to wait: by blocking the thread, and on the event loop."""

import asyncio
import queue
import socket
import struct
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

from .errors import TimedOut

T = TypeVar("T")

#: Of one client, for its threads or for the tasks of one event loop. Further calls wait for a turn.
CONNECTIONS = 16
_BUSY = f"all {CONNECTIONS} connections stayed busy"
# The kernel's own time-out saves the two `poll` calls that Python's adds to each request.
_TICK = struct.pack("ll", 0, 100_000)


def time_left(deadline: float) -> float:
    if (left := deadline - time.monotonic()) <= 0:
        raise TimedOut("the daemon did not answer in time")
    return left


class OnThread:
    def __init__(self) -> None:
        # Several times quicker than a semaphore.
        self._turns = queue.SimpleQueue[None]()
        for _ in range(CONNECTIONS):
            self._turns.put(None)

    async def take_turn(self, timeout: float) -> Callable[[None], None]:
        """Gives the function that ends the turn."""
        try:
            self._turns.get(True, timeout)
        except queue.Empty:
            raise TimedOut(_BUSY) from None
        return self._turns.put

    def prepare(self, stream: socket.socket) -> None:
        stream.setblocking(True)
        stream.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, _TICK)
        stream.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, _TICK)

    async def until_ready(self, stream: socket.socket, deadline: float, to_write: bool) -> None:
        time_left(deadline)

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def run(self, work: Callable[..., T], *arguments: Any) -> T:
        return work(*arguments)


class OnLoop:
    def __init__(self) -> None:
        self._local = threading.local()

    async def take_turn(self, timeout: float) -> Callable[[None], None]:
        # A semaphore belongs to one loop, and a client may outlive several.
        if getattr(self._local, "loop", None) is not (loop := asyncio.get_running_loop()):
            self._local.loop, self._local.turns = loop, asyncio.Semaphore(CONNECTIONS)
        turns: asyncio.Semaphore = self._local.turns
        try:
            await (asyncio.wait_for(turns.acquire(), timeout) if turns.locked() else turns.acquire())
        except asyncio.TimeoutError:
            raise TimedOut(_BUSY) from None
        return lambda _: turns.release()

    def prepare(self, stream: socket.socket) -> None:
        stream.setblocking(False)

    async def until_ready(self, stream: socket.socket, deadline: float, to_write: bool) -> None:
        loop, ready, descriptor = asyncio.get_running_loop(), asyncio.Event(), stream.fileno()
        timer = loop.call_later(min(time_left(deadline), 3600), ready.set)
        (loop.add_writer if to_write else loop.add_reader)(descriptor, ready.set)
        try:
            await ready.wait()
        finally:
            timer.cancel()
            (loop.remove_writer if to_write else loop.remove_reader)(descriptor)

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def run(self, work: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.to_thread(work, *arguments)


Waiting = OnThread | OnLoop
