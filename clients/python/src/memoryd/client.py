"""The blocking client and the asyncio client."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import _wire
from . import arguments as takes
from ._administration import Administration
from ._cache import memoise
from ._link import Link, Target
from ._locate import locate
from ._modes import Awaited, Blocking, M, method
from ._waiting import OnLoop, OnThread
from ._wrap import F
from .agent import Agent, Replier
from .errors import InvalidRequest
from .session import Session
from .tiers import Discoveries, Working
from .watch import Handler, Subscription, Watch

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


def _timeout_seconds(timeout: takes.Duration) -> float:
    if not 0 < (seconds := _wire.seconds(timeout)) <= 1e9:
        raise InvalidRequest("`timeout` must be above 0, and finite")
    return seconds


class BaseClient(Administration[M]):
    def __init__(
        self,
        user: str | None = None,
        *,
        agent: str | None = None,
        socket: str | os.PathLike[str] | None = None,
        token: str | None = None,
        timeout: takes.Duration = 30,
        start: bool = True,
    ) -> None:
        """Connects at the first call.

        With `start`, it runs `memoryd` from the PATH if no daemon is running.
        """
        token = token or os.environ.get("MEMORYD_TOKEN", "").strip() or None
        target = Target(*locate(socket, user), agent=agent, token=token, may_start=start)
        self._links = (Link(target, OnThread()), Link(target, OnLoop()))
        self._link = self._links[not self._is_blocking]
        self._user = None
        self._timeout = _timeout_seconds(timeout)
        self._validators = []
        self._subscriptions: set[Subscription] = set()

    @property
    def user(self) -> str:
        return self._link.target.user if self._user is None else self._user

    @property
    def socket(self) -> Path:
        return self._link.target.socket

    def for_user(self, user: str) -> Self:
        """Returns a view of another user's memories, which shares this client's connections."""
        # None would silently mean the client's own user.
        if not isinstance(user, str):
            raise InvalidRequest(f"`user` must be a text, not {type(user).__name__}")
        view = copy.copy(self)
        view._user = user
        return view

    def with_timeout(self, timeout: takes.Duration) -> Self:
        view = copy.copy(self)
        view._timeout = _timeout_seconds(timeout)
        return view

    def close(self) -> None:
        """Stops the handlers and closes the idle connections. The client's views share both."""
        for subscription in list(self._subscriptions):
            subscription.close()
        for link in self._links:
            link.close()

    async def _exit(self) -> None:
        self.close()

    @property
    def working(self) -> Working[M]:
        """The working memory of the session `default`."""
        return Working(self, "default")

    @property
    def discoveries(self) -> Discoveries[M]:
        return Discoveries(self, None)

    def session(self, name: str | None = None) -> Session[M]:
        """Returns the session with this name, or a new session if no name is given."""
        return Session(self, name)

    def agent(
        self,
        reply: Replier,
        session: str | None = None,
        *,
        messages: bool = False,
        **options: Unpack[takes.ContextOptions],
    ) -> Agent[M]:
        """Returns a session whose `respond` calls `reply(context, message)`.

        The context is a text, or a list of chat messages if `messages` is true.
        """
        return Agent(self, session, reply, messages, options)

    def cache(
        self,
        prefix: str | None = None,
        ttl: takes.Duration | None = None,
        *,
        key: Callable[..., Any] | None = None,
        max_items: int = 10_000,
        max_bytes: int = 64 << 20,
    ) -> Callable[[F], F]:
        """Memoises a function across processes.

        The cache key is the function's name with its arguments, or with the result of calling `key` on them.
        """
        if callable(prefix):
            raise TypeError("write @memory.cache(), with the brackets")
        bounds = takes.ConfigureCollection(
            max_items=max_items, max_bytes=max_bytes, evict="least_used", searchable=False
        )
        return lambda function: memoise(self, function, prefix, ttl, key, bounds)

    def watch(self, **options: Unpack[takes.Watching]) -> Watch[M]:
        return Watch(self, options)

    async def _subscribe(
        self, event: takes.EventType, handler: Handler, options: takes.Subscribe
    ) -> Subscription:
        watch = await Watch(self._awaited(), {**options, "events": [event]}).__aenter__()
        return Subscription(watch, handler, self._is_blocking, self._subscriptions)

    @method
    async def on_discovery(self, handler: Handler, **options: Unpack[takes.Subscribe]) -> Subscription:
        """Calls `handler` for each new discovery, once it has been marked novel or known."""
        return await self._subscribe("discovery", handler, options)

    @method
    async def on_session_end(self, handler: Handler, **options: Unpack[takes.Subscribe]) -> Subscription:
        return await self._subscribe("session_end", handler, options)

    @method
    async def on_due(self, handler: Handler, **options: Unpack[takes.Subscribe]) -> Subscription:
        """Calls `handler` for each memory when its `due_at` arrives."""
        return await self._subscribe("due", handler, options)


class Client(BaseClient[Blocking]):
    """The blocking client. It is safe to share between threads, and to use after `fork`."""

    _is_blocking = True


class AsyncClient(BaseClient[Awaited]):
    """The asyncio client, which has the same methods as `Client`."""

    _is_blocking = False
