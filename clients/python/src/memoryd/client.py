"""The two clients, and the views that they give."""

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


def _checked(timeout: takes.Duration) -> float:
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
        """Connects at the first call, and with `start` has the binary on the PATH start a daemon."""
        token = token or os.environ.get("MEMORYD_TOKEN", "").strip() or None
        target = Target(*locate(socket, user), agent=agent, token=token, may_start=start)
        self._links = (Link(target, OnThread()), Link(target, OnLoop()))
        self._link, self._user, self._timeout = self._links[not self._is_blocking], None, _checked(timeout)
        self._validators = []
        self._subscriptions: set[Subscription] = set()

    @property
    def user(self) -> str:
        return self._link.target.user if self._user is None else self._user

    @property
    def socket(self) -> Path:
        return self._link.target.socket

    def for_user(self, user: str) -> Self:
        """A view of another user's memories, on the same connections."""
        # None would quietly mean the client's own user.
        if not isinstance(user, str):
            raise InvalidRequest(f"`user` must be a text, not {type(user).__name__}")
        view = copy.copy(self)
        view._user = user
        return view

    def with_timeout(self, timeout: takes.Duration) -> Self:
        view = copy.copy(self)
        view._timeout = _checked(timeout)
        return view

    def close(self) -> None:
        """Ends the handlers and closes the idle connections, which its views share."""
        for subscription in list(self._subscriptions):
            subscription.close()
        for link in self._links:
            link.close()

    async def _exit(self) -> None:
        self.close()

    @property
    def working(self) -> Working[M]:
        """That of the session `default`."""
        return Working(self, "default")

    @property
    def discoveries(self) -> Discoveries[M]:
        return Discoveries(self, None)

    def session(self, name: str | None = None) -> Session[M]:
        """With no name, a new one."""
        return Session(self, name)

    def agent(
        self,
        reply: Replier,
        session: str | None = None,
        *,
        messages: bool = False,
        **options: Unpack[takes.ContextOptions],
    ) -> Agent[M]:
        """A session whose `respond` calls `reply(context, message)`, with text or chat `messages`."""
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
        """Memoises a function across processes, by its name and arguments or by what `key` makes of those."""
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
        """For each discovery from now on, once it has been marked novel or known."""
        return await self._subscribe("discovery", handler, options)

    @method
    async def on_session_end(self, handler: Handler, **options: Unpack[takes.Subscribe]) -> Subscription:
        return await self._subscribe("session_end", handler, options)

    @method
    async def on_due(self, handler: Handler, **options: Unpack[takes.Subscribe]) -> Subscription:
        """For each memory whose `due_at` comes."""
        return await self._subscribe("due", handler, options)


class Client(BaseClient[Blocking]):
    """Safe to share between threads, and to use after `fork`."""

    _is_blocking = True


class AsyncClient(BaseClient[Awaited]):
    """The same methods, for asyncio."""

    _is_blocking = False
