"""Memoises a function in the daemon. Results are stored as plain data, so reading one cannot run code."""

import hashlib
import inspect
import warnings
from collections.abc import Callable
from datetime import date, datetime
from typing import Any

import msgpack

from ._modes import Awaited, result_of
from ._operations import Operations
from ._wrap import F, wrap
from .arguments import ConfigureCollection, Duration
from .errors import QuotaExceeded, TooLarge

#: The types that MessagePack would change or refuse, each with its conversions to and from plain data. A
#: type's position in the list is its extension code.
_EXTENSIONS: list[tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = [
    (tuple, list, tuple),
    (set, lambda items: sorted(items, key=_pack), set),
    (frozenset, lambda items: sorted(items, key=_pack), frozenset),
    (int, hex, lambda digits: int(digits, 16)),
    (datetime, datetime.isoformat, datetime.fromisoformat),
    (date, date.isoformat, date.fromisoformat),
]


def _extend(value: Any) -> msgpack.ExtType:
    for code, (kind, to_plain, _) in enumerate(_EXTENSIONS):
        if type(value) is kind:
            return msgpack.ExtType(code, _pack(to_plain(value)))
    raise TypeError(f"a cached function can take and return only plain data, not a {type(value).__name__}")


def _pack(value: Any) -> bytes:
    return msgpack.packb(value, default=_extend, strict_types=True)


def _unpack(packed: bytes) -> Any:
    return msgpack.unpackb(
        packed, strict_map_key=False, ext_hook=lambda code, it: _EXTENSIONS[code][2](_unpack(it))
    )


def memoise(
    client: Operations[Any],
    function: F,
    prefix: str | None,
    ttl: Duration | None,
    key: Callable[..., Any] | None,
    bounds: ConfigureCollection,
) -> F:
    signature, name = inspect.signature(function), function.__qualname__
    collection = f"cache/{f'{function.__module__}.{name}' if prefix is None else prefix}"

    def key_of(arguments: Any, options: Any) -> str:
        call = signature.bind(*arguments, **dict(sorted(options.items())))
        call.apply_defaults()
        identity = call.arguments if key is None else key(*arguments, **options)
        return hashlib.sha256(_pack([name, identity])).hexdigest()

    async def run(memory: Operations[Awaited], arguments: Any, options: Any) -> Any:
        digest = key_of(arguments, options)
        if found := await memory.get(key=digest, collection=collection):
            return _unpack(found.value)
        result = await result_of(function(*arguments, **options))
        # This runs on every miss, because erasing the user also erases the collection's bounds.
        await memory.collection_configure(collection, **bounds)
        try:
            await memory.put(key=digest, collection=collection, value=_pack(result), ttl=ttl)
        except (TooLarge, QuotaExceeded) as error:
            warnings.warn(f"a result of {name} was not cached: {error}", stacklevel=1)
        return result

    return wrap(client, function, run)
