"""Stores each checkpoint as one memory, and each of its pending writes as another.

A memory's `session` is its thread. Its `meta` has the namespace, the checkpoint and, for a write, the task.
"""

import hashlib
import json
from collections.abc import AsyncGenerator, Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    get_checkpoint_id,
    get_checkpoint_metadata,
)
from langgraph.checkpoint.serde.base import SerializerProtocol

from .._modes import Awaited
from .._operations import Operations, Write
from .._wire import Fields
from ..errors import Conflict
from ..replies import Memory

_CHECKPOINTS, _WRITES = {"meta.task": {"$exists": False}}, {"meta.task": {"$exists": True}}


def _thread_and_namespace(config: RunnableConfig) -> tuple[str, str]:
    return str(config["configurable"]["thread_id"]), config["configurable"].get("checkpoint_ns", "")


def _config(thread: str | None, namespace: str, checkpoint: str) -> RunnableConfig:
    return {"configurable": {"thread_id": thread, "checkpoint_ns": namespace, "checkpoint_id": checkpoint}}


def _meta(memory: Memory) -> Fields:
    return memory.meta or {}


class Checkpoints:
    def __init__(self, memory: Operations[Awaited], collection: str, serde: SerializerProtocol) -> None:
        self._memory, self._collection, self._serde = memory, collection, serde

    def _selection(self, thread: str | None, where: Fields) -> Fields:
        return {"tiers": ["user"], "collections": [self._collection], "session": thread, "where": where}

    def _address(self, thread: str, meta: Fields) -> Fields:
        # Nested graphs' namespaces can be longer than a key may be.
        identity = json.dumps([thread, meta["ns"], meta["checkpoint"], meta.get("task"), meta.get("index")])
        return {"collection": self._collection, "key": hashlib.sha256(identity.encode()).hexdigest()}

    def _row(self, thread: str, meta: Fields, value: Fields) -> Fields:
        return self._address(thread, meta) | {"tier": "user", "session": thread, "meta": meta, "value": value}

    async def _exclude_from_search(self) -> None:
        await self._memory.collection_configure(self._collection, searchable=False)

    async def _headers(self, thread: str | None, where: Fields) -> list[Memory]:
        """Returns the checkpoints without their content, newest first."""
        found = self._memory.list(**self._selection(thread, where | _CHECKPOINTS), fields=["meta"])
        return sorted([it async for it in found], key=lambda it: _meta(it)["checkpoint"], reverse=True)

    async def _open(self, memory: Memory) -> CheckpointTuple:
        meta, load = _meta(memory), self._serde.loads_typed
        own = {"meta.ns": meta["ns"], "meta.checkpoint": meta["checkpoint"], **_WRITES}
        writes = [it async for it in self._memory.list(**self._selection(memory.session, own))]
        writes.sort(key=lambda it: (it.value["path"], _meta(it)["task"], _meta(it)["index"]))
        return CheckpointTuple(
            config=_config(memory.session, meta["ns"], meta["checkpoint"]),
            checkpoint=load(memory.value["checkpoint"]),
            metadata=load(memory.value["metadata"]),
            parent_config=_config(memory.session, meta["ns"], meta["parent"]) if meta["parent"] else None,
            pending_writes=[
                (_meta(it)["task"], it.value["channel"], load(it.value["value"])) for it in writes
            ],
        )

    async def _latest(self, thread: str, namespace: str) -> str | None:
        where = {"meta.ns": namespace, **_CHECKPOINTS}
        async for last in self._memory.list(
            **self._selection(thread, where), newest_first=True, limit=1, fields=["meta"]
        ):
            # The last checkpoint written nearly always has the highest id, so this query is usually empty.
            higher = await self._headers(
                thread, where | {"meta.checkpoint": {"$gt": _meta(last)["checkpoint"]}}
            )
            return str(_meta((higher or [last])[0])["checkpoint"])
        return None

    async def get(self, config: RunnableConfig) -> CheckpointTuple | None:
        thread, namespace = _thread_and_namespace(config)
        checkpoint = get_checkpoint_id(config) or await self._latest(thread, namespace)
        memory = await self._memory.get(**self._address(thread, {"ns": namespace, "checkpoint": checkpoint}))
        return await self._open(memory) if memory else None

    async def history(
        self,
        config: RunnableConfig | None,
        filter: Fields | None,
        before: RunnableConfig | None,
        limit: int | None,
    ) -> AsyncGenerator[CheckpointTuple, None]:
        given = config["configurable"] if config else {}
        ids = {"$eq": given.get("checkpoint_id"), "$lt": before and get_checkpoint_id(before)}
        where = {
            "meta.ns": given.get("checkpoint_ns"),
            "meta.checkpoint": {op: id for op, id in ids.items() if id} or None,
        }
        thread = _thread_and_namespace(config)[0] if config and "thread_id" in given else None
        for header in await self._headers(thread, {name: it for name, it in where.items() if it is not None}):
            if limit is not None and limit <= 0:
                return
            if (memory := await self._memory.get(header.id)) is None:
                continue
            metadata = self._serde.loads_typed(memory.value["metadata"])
            if all(metadata.get(name) == wanted for name, wanted in (filter or {}).items()):
                yield await self._open(memory)
                limit = None if limit is None else limit - 1

    async def put(
        self, config: RunnableConfig, checkpoint: Checkpoint, metadata: CheckpointMetadata
    ) -> RunnableConfig:
        thread, namespace = _thread_and_namespace(config)
        metadata = get_checkpoint_metadata(config, metadata)
        meta = {"ns": namespace, "checkpoint": checkpoint["id"], "parent": get_checkpoint_id(config)}
        if meta["parent"] is None:
            await self._exclude_from_search()
        if run := metadata.get("run_id"):
            meta["run"] = str(run)
        value = {
            "checkpoint": self._serde.dumps_typed(checkpoint),
            "metadata": self._serde.dumps_typed(metadata),
        }
        await self._memory.put(**self._row(thread, meta, value))
        return _config(config["configurable"]["thread_id"], namespace, checkpoint["id"])

    async def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task: str, path: str
    ) -> None:
        thread, namespace = _thread_and_namespace(config)
        puts: list[Write] = []
        for position, (channel, value) in enumerate(writes):
            index = WRITES_IDX_MAP.get(channel, position)
            meta = {"ns": namespace, "checkpoint": get_checkpoint_id(config), "task": task, "index": index}
            row = self._row(
                thread, meta, {"channel": channel, "path": path, "value": self._serde.dumps_typed(value)}
            )
            # An ordinary write keeps its first value. Errors and interrupts take the latest.
            puts.append(("put", row | {"if_version": 0 if index >= 0 else None}))
        while puts:
            try:
                await self._memory.batch(puts)
                return
            except Conflict as error:
                del puts[error.index or 0]

    async def _delete(self, headers: list[Memory]) -> None:
        for header in headers:
            own = {"meta.ns": _meta(header)["ns"], "meta.checkpoint": _meta(header)["checkpoint"]}
            await self._memory.forget(**self._selection(header.session, own))

    async def delete_for_runs(self, runs: Sequence[str]) -> None:
        await self._delete(await self._headers(None, {"meta.run": [str(run) for run in runs]}))

    async def copy(self, source: str, target: str) -> None:
        async for memory in self._memory.list(**self._selection(str(source), {})):
            await self._memory.put(**self._row(str(target), _meta(memory), memory.value))

    async def _needed(self, thread: str, namespace: str) -> set[str]:
        """Returns the ids of the latest checkpoint and of the ancestors that its delta channels need."""
        saved = await self.get({"configurable": {"thread_id": thread, "checkpoint_ns": namespace}})
        needed = set()
        channels = set(saved.metadata.get("counters_since_delta_snapshot") or ()) if saved else set()
        while saved:
            needed.add(saved.checkpoint["id"])
            channels -= saved.checkpoint["channel_values"].keys()
            saved = await self.get(saved.parent_config) if channels and saved.parent_config else None
        return needed

    async def prune(self, threads: Sequence[str], strategy: str) -> None:
        if strategy not in ("keep_latest", "delete"):
            raise ValueError(f"`strategy` must be keep_latest or delete, not {strategy!r}")
        for thread in map(str, threads):
            if strategy == "delete":
                await self._memory.forget(**self._selection(thread, {}))
                continue
            headers = await self._headers(thread, {})
            needed = {
                ns: await self._needed(thread, ns) for ns in {_meta(header)["ns"] for header in headers}
            }
            await self._delete(
                [it for it in headers if _meta(it)["checkpoint"] not in needed[_meta(it)["ns"]]]
            )
