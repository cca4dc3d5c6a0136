"""Wraps a user's function, sync or async, in code that calls the daemon."""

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
    view = client._awaited(on_loop=is_async)

    async def awaited(*arguments: Any, **options: Any) -> Any:
        return await run(view, arguments, options)

    def blocking(*arguments: Any, **options: Any) -> Any:
        return finish(run(view, arguments, options))

    return cast(F, functools.wraps(function)(awaited if is_async else blocking))
