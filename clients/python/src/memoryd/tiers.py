"""Views that restrict a client to one tier."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from . import _wire
from . import arguments as takes
from ._modes import HasMode, M, iterator, method, result_of
from ._operations import Operations
from .errors import Rejected
from .replies import Memory, Recalled, Stored

if TYPE_CHECKING:
    from typing_extensions import Unpack

Finding = dict[str, Any]
#: A validator returns an amended finding, False to reject it, or None or True to accept it. It may also
#: raise.
Validator = Callable[[Finding], Finding | bool | Awaitable[Finding | bool | None] | None]


class TierView(HasMode[M]):
    _tier: ClassVar[takes.Tier]

    def __init__(self, client: Operations[M], session: str | None) -> None:
        self._client, self._session, self._is_blocking = client._awaited(), session, client._is_blocking

    def _selection(self, options: Mapping[str, Any]) -> _wire.Fields:
        return {**options, "tiers": [self._tier], "session": self._session}

    async def _put(self, text: str | None, **fields: Any) -> Stored:
        return await self._client.put(text, tier=self._tier, session=self._session, **fields)

    @method
    async def search(self, query: str | None = None, **options: Unpack[takes.Search]) -> Recalled:
        return await self._client.recall(query, **self._selection(options))

    @iterator
    async def list(self, **options: Unpack[takes.ListInTier]) -> AsyncGenerator[Memory, None]:
        async for memory in self._client.list(**self._selection(options)):
            yield memory

    @method
    async def count(self, **options: Unpack[takes.Narrowing]) -> int:
        return await self._client.count(**self._selection(options))

    @method
    async def clear(self, **options: Unpack[takes.Narrowing]) -> int:
        return await self._client.forget(**self._selection(options))


class Working(TierView[M]):
    """A session's scratch values, by key."""

    _tier = "working"

    @method
    async def store(self, key: str, value: Any, **fields: Unpack[takes.Store]) -> Stored:
        return await self._put(None, key=key, value=value, **fields)

    @method
    async def get(self, key: str, default: Any = None, *, collection: str | None = None) -> Any:
        memory = await self._client.get(
            key=key, tier=self._tier, session=self._session, collection=collection
        )
        return default if memory is None else vars(memory).get("value", memory.text)

    @method
    async def delete(self, key: str, *, collection: str | None = None) -> int:
        return await self._client.delete(
            key=key, tier=self._tier, session=self._session, collection=collection
        )


class Turns(TierView[M]):
    """A session's conversation."""

    _tier = "session"


def _field_of_finding(name: str, condition: Any) -> tuple[str, Any]:
    if str(name).split(".")[0] in Memory.__annotations__:
        return name, condition
    return {"type": "category", "description": "text"}.get(name, f"value.{name}"), condition


class Discoveries(TierView[M]):
    """The user's findings, from any session. A filter may name a finding's own fields, such as `type`."""

    _tier = "discovery"

    def _selection(self, options: Mapping[str, Any]) -> _wire.Fields:
        return {
            **options,
            "tiers": [self._tier],
            "where": _wire.map_filter(options.get("where"), _field_of_finding),
        }

    def validator(self, check: Validator) -> Validator:
        """Registers `check` to run on each finding that this client or one of its views stores."""
        self._client._validators.append(check)
        return check

    @method
    async def store(
        self, finding: Mapping[str, Any], *, key: str | None = None, **fields: Unpack[takes.Store]
    ) -> Stored:
        """Stores the finding as a memory's value. Searches match its `description`."""
        value = dict(finding)
        for check in self._client._validators:
            verdict = await result_of(check(value))
            if verdict is False:
                raise Rejected(f"the validator {getattr(check, '__name__', check)} rejected the discovery")
            if isinstance(verdict, Mapping):
                value = dict(verdict)
        described = {"category": value.get("type"), "confidence": value.get("confidence")}
        return await self._put(value.get("description"), key=key, value=value, **described, **fields)
