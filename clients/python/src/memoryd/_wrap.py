"""Puts calls to the daemon around a user's function, whether that is async or not."""

import functools
import inspect
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar, cast

from ._modes import Awaited, finish
from ._operations import Operations

F = TypeVar("F", bound=Callable[..., Any])


def wrap(
    client: Operations[Any],
    function: F,
    run: Callable[[Operations[Awaited], Any, Any], Coroutine[Any, Any, Any]],
) -> F:
    """`run` takes a client, and the call's positional and keyword arguments."""
    is_async = inspect.iscoroutinefunction(function)
    twin = client._awaited(on_loop=is_async)

    async def awaited(*arguments: Any, **options: Any) -> Any:
        return await run(twin, arguments, options)

    def blocking(*arguments: Any, **options: Any) -> Any:
        return finish(run(twin, arguments, options))

    return cast(F, functools.wraps(function)(awaited if is_async else blocking))
