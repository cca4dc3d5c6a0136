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

#: The limit for one client's threads, or for its tasks on one event loop. Further calls wait for a permit.
MAX_CONNECTIONS = 16
_BUSY = f"all {MAX_CONNECTIONS} connections stayed busy"
# The kernel's own time-out saves the two `poll` calls that Python's adds to each request.
_SOCKET_TIMEOUT = struct.pack("ll", 0, 100_000)


def time_left(deadline: float) -> float:
    if (left := deadline - time.monotonic()) <= 0:
        raise TimedOut("the daemon did not answer in time")
    return left


class OnThread:
    def __init__(self) -> None:
        # A queue is several times faster than a semaphore.
        self._permits = queue.SimpleQueue[None]()
        for _ in range(MAX_CONNECTIONS):
            self._permits.put(None)

    async def acquire_permit(self, timeout: float) -> Callable[[None], None]:
        """Waits for a permit to use a connection, and returns the function that releases it."""
        try:
            self._permits.get(True, timeout)
        except queue.Empty:
            raise TimedOut(_BUSY) from None
        return self._permits.put

    def prepare(self, stream: socket.socket) -> None:
        stream.setblocking(True)
        stream.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, _SOCKET_TIMEOUT)
        stream.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, _SOCKET_TIMEOUT)

    async def until_ready(self, stream: socket.socket, deadline: float, to_write: bool) -> None:
        time_left(deadline)

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def run(self, work: Callable[..., T], *arguments: Any) -> T:
        return work(*arguments)


class OnLoop:
    def __init__(self) -> None:
        self._local = threading.local()

    async def acquire_permit(self, timeout: float) -> Callable[[None], None]:
        # A semaphore belongs to one loop, and a client may outlive several.
        if getattr(self._local, "loop", None) is not (loop := asyncio.get_running_loop()):
            self._local.loop, self._local.permits = loop, asyncio.Semaphore(MAX_CONNECTIONS)
        permits: asyncio.Semaphore = self._local.permits
        try:
            await (asyncio.wait_for(permits.acquire(), timeout) if permits.locked() else permits.acquire())
        except asyncio.TimeoutError:
            raise TimedOut(_BUSY) from None
        return lambda _: permits.release()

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
