"""LangGraph's long-term store.

An item is one memory. If the caller's embedder gives it several vectors, each further one is a `part`: a
memory with the same value, so that filters apply to it too.
"""

import json
import time
from array import array
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from langgraph.store.base import (
    BaseStore,
    GetOp,
    IndexConfig,
    Item,
    ListNamespacesOp,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
    TTLConfig,
    ensure_embeddings,
    get_text_at_path,
)

from .. import _wire
from .._equality import all_of
from .._modes import finish
from .._operations import Write
from ..client import BaseClient, Client
from ..errors import Conflict, NotFound
from ..replies import Memory
from ..session import TEXT_CHARACTERS
from . import _filters

_FIRST_PART = {"meta.part": 0}
_MAX_HITS = 10_000
_ATTEMPTS = 100


def _name(namespace: Iterable[str], key: str, part: int = 0) -> str:
    return json.dumps([*namespace, key, *[part] * (part > 0)], ensure_ascii=False)


def _meta(memory: Memory) -> dict[str, Any]:
    return memory.meta or {}


def _item(memory: Memory) -> dict[str, Any]:
    meta = _meta(memory)
    return {
        "namespace": tuple(meta["namespace"]),
        "key": meta["key"],
        "value": memory.value,
        "created_at": _wire.to_datetime(meta.get("created_at") or vars(memory)["created_at"]),
        # The memory's own `updated_at` changes whenever its TTL is renewed, so the item's is kept in `meta`.
        "updated_at": max(_wire.to_datetime(meta["updated_at"]), memory.created_at),
    }


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for inner in value.values() if isinstance(value, Mapping) else value:
            yield from _strings(inner)


class MemorydStore(BaseStore):
    """Searches with the daemon's own recall, or by cosine if `index` has an `embed`."""

    supports_ttl = True

    def __init__(
        self,
        client: BaseClient[Any] | None = None,
        *,
        index: IndexConfig | None = None,
        ttl: TTLConfig | None = None,
        collection: str = "langgraph",
        model: str = "langgraph",
    ) -> None:
        """`model` names `index["embed"]`, so that the vectors of two models are never compared."""
        client, index = client or Client(agent="langgraph"), index or {}
        self.ttl_config, self.collection, self.model = ttl, collection, model
        self.embeddings = ensure_embeddings(index["embed"]) if "embed" in index else None
        self.fields = index.get("fields") or ["$"]
        self._on_thread = _Batch(self, client, on_loop=False)
        self._on_loop = _Batch(self, client, on_loop=True)

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        return finish(self._on_thread.run(list(ops)))

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await self._on_loop.run(list(ops))


class _Batch:
    def __init__(self, store: MemorydStore, client: BaseClient[Any], on_loop: bool) -> None:
        self._store, self._memory, self._on_loop = store, client._awaited(on_loop), on_loop

    async def run(self, ops: list[Op]) -> list[Result]:
        """As in LangGraph's own stores, the reads run first. The writes then apply atomically."""
        results = [None if isinstance(op, PutOp) else await self._read(op) for op in ops]
        if puts := {(op.namespace, op.key): op for op in ops if isinstance(op, PutOp)}:
            await self._write(list(puts.values()))
        return results

    def _selection(self, *filters: dict[str, Any]) -> dict[str, Any]:
        return {"tiers": ["user"], "collections": [self._store.collection], "where": all_of(filters)}

    def _address(self, namespace: Iterable[str], key: str, part: int = 0) -> dict[str, Any]:
        return {"collection": self._store.collection, "key": _name(namespace, key, part)}

    async def _read(self, op: GetOp | SearchOp | ListNamespacesOp) -> Result:
        if isinstance(op, ListNamespacesOp):
            return await self._namespaces(op)
        if isinstance(op, GetOp):
            memory = await self._memory.get(**self._address(op.namespace, op.key))
            await self._renew([memory] if memory and op.refresh_ttl else [])
            return Item(**_item(memory)) if memory else None
        found = (await self._search(op))[op.offset : op.offset + op.limit] if op.limit > 0 else []
        await self._renew([memory for memory, _ in found if op.refresh_ttl])
        return [SearchItem(**_item(memory), score=score) for memory, score in found]

    async def _namespaces(self, op: ListNamespacesOp) -> list[tuple[str, ...]]:
        items = self._memory.list(**self._selection(_FIRST_PART), fields=["meta"])
        used = {tuple(_meta(item)["namespace"]) async for item in items}
        wanted = (it for it in used if all(_filters.matches(rule, it) for rule in op.match_conditions or ()))
        return sorted({namespace[: op.max_depth] for namespace in wanted})[op.offset : op.offset + op.limit]

    async def _search(self, op: SearchOp) -> list[tuple[Memory, float | None]]:
        """Returns the first `offset + limit` items. Those that are not indexed come last, with no score."""
        filters, count = list(_filters.of_search(op)), op.offset + op.limit
        found: list[tuple[Memory, float | None]] = []
        if op.query and op.query.strip():
            found += await self._rank(op.query, filters, count)
            filters.append(
                {"meta.indexed": False} if self._store.embeddings is None else {"model": {"$exists": False}}
            )
        rest = self._memory.list(**self._selection(_FIRST_PART, *filters), limit=max(count - len(found), 0))
        return found + [(memory, None) async for memory in rest]

    async def _rank(
        self, query: str, filters: list[dict[str, Any]], count: int
    ) -> list[tuple[Memory, float]]:
        options: _wire.Fields = self._selection(*filters) | {"overfetch": 1, "fields": ["meta", "value"]}
        if (embedder := self._store.embeddings) is None:
            options["query"] = query
        else:
            vector = await embedder.aembed_query(query) if self._on_loop else embedder.embed_query(query)
            options |= {"vector": array("d", vector), "model": self._store.model}
        limit = count
        while True:
            hits = (await self._memory.recall(limit=limit, **options)).hits
            best: dict[str, tuple[Memory, float]] = {}
            for hit in hits:
                best.setdefault(
                    _name(_meta(hit.memory)["namespace"], _meta(hit.memory)["key"]), (hit.memory, hit.score)
                )
            if len(best) >= count or len(hits) < limit or limit >= _MAX_HITS:
                return list(best.values())
            limit = min(2 * limit, _MAX_HITS)

    async def _renew(self, memories: list[Memory]) -> None:
        for meta in (meta for meta in map(_meta, memories) if meta.get("ttl") is not None):
            first_part = await self._memory.get(**self._address(meta["namespace"], meta["key"]))
            if first_part is None or _meta(first_part).get("ttl") != meta["ttl"]:
                continue
            change = {"set": {"ttl": 60 * meta["ttl"]}}
            renewals: list[Write] = [
                ("update", self._address(meta["namespace"], meta["key"], part) | change)
                for part in range(1, _meta(first_part)["parts"])
            ]
            # Either error means that the item has just been written, renewed or deleted.
            with suppress(Conflict, NotFound):
                await self._memory.batch(
                    [("update", {"id": first_part.id, "if_version": first_part.version, **change}), *renewals]
                )

    def _texts(self, op: PutOp) -> list[str]:
        if op.value is None or op.index is False:
            return []
        paths, value = self._store.fields if op.index is None else op.index, dict(op.value)
        if self._store.embeddings is None and paths == ["$"]:
            return list(_strings(value))
        return [text for path in paths for text in get_text_at_path(value, path)]

    async def _embed(self, texts: list[str]) -> dict[str, list[float]]:
        if (embedder := self._store.embeddings) is None or not texts:
            return {}
        vectors = await embedder.aembed_documents(texts) if self._on_loop else embedder.embed_documents(texts)
        # A vector of zeros has no direction to compare.
        return {text: vector for text, vector in zip(texts, vectors, strict=True) if any(vector)}

    async def _write(self, puts: list[PutOp]) -> None:
        texts = [self._texts(op) for op in puts]
        vectors = await self._embed(list(dict.fromkeys(text for some in texts for text in some)))
        for attempts_left in reversed(range(_ATTEMPTS)):
            writes: list[Write] = []
            for op, own in zip(puts, texts, strict=True):
                old = await self._memory.get(**self._address(op.namespace, op.key))
                writes += self._replacement(
                    op, old, "\n".join(own), [vectors[it] for it in own if it in vectors]
                )
            try:
                await self._memory.batch(writes)
                return
            except Conflict:
                if not attempts_left:
                    raise

    def _replacement(
        self, op: PutOp, old: Memory | None, text: str, vectors: list[list[float]]
    ) -> Iterator[Write]:
        parts = 0 if op.value is None else max(len(vectors), 1)
        # Without the version check, a concurrent writer's extra parts would be left behind.
        unchanged = {"if_version": old.version if old else 0}
        for part in range(max(parts, _meta(old)["parts"] if old else 0)):
            address = self._address(op.namespace, op.key, part) | ({} if part else unchanged)
            if part >= parts:
                yield "delete", address
                continue
            meta = {"namespace": op.namespace, "key": op.key, "part": part, "parts": parts, "ttl": op.ttl}
            meta |= {"indexed": bool(text.strip()), "updated_at": time.time_ns() // 1_000_000}
            fields: _wire.Fields = {
                "value": op.value,
                "meta": meta | {"created_at": old and vars(old)["created_at"]},
            }
            if op.ttl is not None:
                fields["ttl"] = 60 * op.ttl
            if text and not part:
                fields["text"] = text[:TEXT_CHARACTERS]
            if vectors:
                fields |= {"vector": array("d", vectors[part]), "model": self._store.model}
            yield "put", address | fields
