"""Lets the blocking client and the asyncio client share one implementation.

Everything is written as a coroutine. Over a blocking connection it never suspends, so it can be run to
its end with no event loop.
"""

import functools
import inspect
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Generator
from types import MethodType
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, TypeVar, overload

if TYPE_CHECKING:
    from typing_extensions import Self


class Blocking:
    """Marks an object whose methods return their result."""


class Awaited:
    """Marks an object whose methods are awaited."""


M = TypeVar("M", bound=Blocking | Awaited)
P = ParamSpec("P")
T = TypeVar("T")


class HasMode(Generic[M]):
    _is_blocking: bool


def finish(steps: Coroutine[Any, Any, T]) -> T:
    try:
        steps.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    steps.close()
    raise TypeError("a blocking client cannot wait for an async function; use AsyncClient")


def drain(items: AsyncGenerator[T, None]) -> Generator[T, None, None]:
    try:
        while True:
            yield finish(items.__anext__())
    except StopAsyncIteration:
        return
    finally:
        finish(items.aclose())


async def result_of(outcome: T | Awaitable[T]) -> T:
    """Returns the result of a user's function, and awaits it if the function is async."""
    return await outcome if inspect.isawaitable(outcome) else outcome


class _Method:
    def __init__(self, steps: Callable[..., Any], run: Callable[[Any], Any]) -> None:
        @functools.wraps(steps)
        def blocking(*arguments: Any, **options: Any) -> Any:
            return run(steps(*arguments, **options))

        self._awaited, self._blocking = steps, blocking

    def __get__(self, instance: Any, owner: Any) -> Any:
        if instance is None:
            return self._awaited
        return MethodType(self._blocking if instance._is_blocking else self._awaited, instance)


class method(_Method, Generic[P, T]):
    """Acts as a coroutine function on an awaited object, and as a plain function on a blocking one."""

    def __init__(self, steps: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]) -> None:
        super().__init__(steps, finish)

    if TYPE_CHECKING:

        @overload
        def __get__(self, instance: HasMode[Blocking], owner: Any) -> Callable[P, T]: ...
        @overload
        def __get__(self, instance: HasMode[Awaited], owner: Any) -> Callable[P, Coroutine[Any, Any, T]]: ...
        def __get__(self, instance: Any, owner: Any) -> Any: ...


class iterator(_Method, Generic[P, T]):
    """Acts as an async generator on an awaited object, and as a plain generator on a blocking one."""

    def __init__(self, steps: Callable[Concatenate[Any, P], AsyncGenerator[T, None]]) -> None:
        super().__init__(steps, drain)

    if TYPE_CHECKING:

        @overload
        def __get__(
            self, instance: HasMode[Blocking], owner: Any
        ) -> Callable[P, Generator[T, None, None]]: ...
        @overload
        def __get__(self, instance: HasMode[Awaited], owner: Any) -> Callable[P, AsyncGenerator[T, None]]: ...
        def __get__(self, instance: Any, owner: Any) -> Any: ...


class Scoped(HasMode[M]):
    """Works with `with` if it is blocking, and with `async with` if it is awaited."""

    async def _enter(self) -> None:
        pass

    async def _exit(self) -> None:
        raise NotImplementedError

    def _require(self, is_blocking: bool) -> None:
        if self._is_blocking != is_blocking:
            needed = "`with` and `for`" if self._is_blocking else "`async with` and `async for`"
            raise TypeError(f"this {type(self).__name__} must be used with {needed}")

    def __enter__(self) -> "Self":
        self._require(is_blocking=True)
        finish(self._enter())
        return self

    def __exit__(self, *failure: object) -> None:
        finish(self._exit())

    async def __aenter__(self) -> "Self":
        self._require(is_blocking=False)
        await self._enter()
        return self

    async def __aexit__(self, *failure: object) -> None:
        await self._exit()
