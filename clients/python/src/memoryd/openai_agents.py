"""A `Session` for the OpenAI Agents SDK."""

import json
from typing import Any

from agents.items import TResponseInputItem
from agents.memory import SessionABC, SessionSettings

from .client import AsyncClient, BaseClient
from .replies import Memory
from .session import TEXT_CHARACTERS


def _text_of(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(
            filter(None, (_text_of(part.get("text")) for part in content if isinstance(part, dict)))
        )
    return content if isinstance(content, str) else ""


def _turn(item: dict[str, Any]) -> dict[str, Any]:
    """The value holds the whole item. The other fields let `recall` and `context` read it as a turn."""
    text = _text_of(item.get("content") or item.get("output") or item.get("arguments"))[:TEXT_CHARACTERS]
    is_observed = item.get("role") == "user" or str(item.get("type")).endswith("_output")
    return {
        "value": item,
        "text": text or None,
        "origin": "observation" if is_observed else "intention",
        "author": item.get("name") or item.get("role"),
        "meta": {"call_id": item["call_id"]} if "call_id" in item else None,
    }


class MemorydSession(SessionABC):
    """Keeps the items as turns of the memoryd session `session_id`."""

    def __init__(
        self,
        session_id: str,
        client: BaseClient[Any] | None = None,
        *,
        collection: str = "openai-agents",
        session_settings: SessionSettings | None = None,
    ) -> None:
        self.session_id, self.session_settings = session_id, session_settings or SessionSettings()
        self._memory = (client or AsyncClient(agent="openai-agents"))._awaited(on_loop=True)
        self._place = {"session": session_id, "collection": collection}
        self._selection: dict[str, Any] = {
            "tiers": ["session"],
            "session": session_id,
            "collections": [collection],
        }

    async def _latest(self, limit: int | None) -> list[Memory]:
        turns = self._memory.list(**self._selection, newest_first=True, limit=limit, fields=["value"])
        # Ids increase even if the clock is set back.
        return sorted([turn async for turn in turns], key=lambda turn: turn.id)

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        if limit is None and self.session_settings is not None:
            limit = self.session_settings.limit
        return [turn.value for turn in await self._latest(None if limit is None or limit < 0 else limit)]

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        if items:
            await self._memory.batch(
                ("put", _turn(item) | self._place) for item in json.loads(json.dumps(items))
            )

    async def pop_item(self) -> TResponseInputItem | None:
        while latest := await self._latest(1):
            # Another process may have taken it first.
            if await self._memory.delete(latest[0].id):
                item: TResponseInputItem = latest[0].value
                return item
        return None

    async def clear_session(self) -> None:
        await self._memory.forget(**self._selection)
