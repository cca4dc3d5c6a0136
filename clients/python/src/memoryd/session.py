"""One conversation."""

from __future__ import annotations

import json
import uuid
from typing import TYPE_CHECKING, Any

from . import arguments as takes
from ._modes import M, Scoped, method
from ._operations import Operations
from .replies import Prompt, Stored
from .tiers import Discoveries, Turns, Working

if TYPE_CHECKING:
    from typing_extensions import Unpack

#: A memory's text is limited to 1 MiB, and this many characters never exceed that.
TEXT_CHARACTERS = 256 << 10


def as_text(content: Any) -> str:
    text = (
        content
        if isinstance(content, str)
        else json.dumps(content, default=str, ensure_ascii=False, skipkeys=True)
    )
    return text[:TEXT_CHARACTERS] if text.strip() else json.dumps(text[:80])


class Session(Scoped[M]):
    """One conversation. Leaving its `with` block clears its working memory, and keeps its history."""

    def __init__(self, client: Operations[M], name: str | None) -> None:
        self._client, self._is_blocking = client._awaited(), client._is_blocking
        self.name = str(uuid.uuid4()) if name is None else name
        self.working: Working[M] = Working(client, self.name)
        self.turns: Turns[M] = Turns(client, self.name)
        self.discoveries: Discoveries[M] = Discoveries(client, self.name)

    async def _exit(self) -> None:
        await self._client.session_end(self.name)

    @method
    async def observe(self, text: str, **fields: Unpack[takes.Store]) -> Stored:
        """Stores what a person said."""
        return await self._client.put(text, session=self.name, origin="observation", **fields)

    @method
    async def intend(self, text: str, **fields: Unpack[takes.Store]) -> Stored:
        """Stores what the agent said."""
        return await self._client.put(text, session=self.name, origin="intention", **fields)

    @method
    async def record_tool_call(
        self, name: str, arguments: Any, result: Any, call_id: str | None = None
    ) -> None:
        """Stores a tool call and its result as text, atomically."""
        call_id = call_id or str(uuid.uuid4())
        shared = {"session": self.name, "author": name, "meta": {"call_id": call_id}}
        call = {**shared, "origin": "intention", "text": as_text(arguments)}
        await self._client.batch(
            [("put", call), ("put", {**shared, "origin": "observation", "text": as_text(result)})]
        )

    @method
    async def context(
        self, query: str | None = None, *, messages: bool = False, **options: Unpack[takes.ContextOptions]
    ) -> Prompt:
        return await self._client.context(query, session=self.name, messages=messages, **options)

    @method
    async def end(self) -> int:
        return await self._client.session_end(self.name)
