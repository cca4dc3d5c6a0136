"""A `VectorStore` for Prism (`prism-ai-memory`)."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import prism_memory as prism

from ._equality import all_of, equals_any
from ._operations import Write
from .client import Client
from .errors import InvalidRequest
from .replies import Memory

_BATCH_RECORDS, _BATCH_BYTES = 1000, 8 << 20
_MAX_HITS = 10_000
_EMBEDDED, _UNEMBEDDED = {"model": {"$exists": True}}, {"model": {"$exists": False}}


@contextmanager
def _prism_errors() -> Iterator[None]:
    try:
        yield
    except InvalidRequest as error:
        if error.code not in {code.value for code in prism.ErrorCode}:
            raise
        raise prism.MemoryError(error.code, str(error)) from error


def _selection(collection: str, *filters: dict[str, Any]) -> dict[str, Any]:
    return {"tiers": ["user"], "collections": [collection], "where": all_of(filters)}


def _fields(record: prism.VectorRecord, model: str | None) -> dict[str, Any]:
    source = record.provenance
    return {
        "collection": record.collection,
        "key": record.id,
        "text": record.content,
        "author": source.author,
        "meta": record.metadata,
        "observed_at": round((source.observed_at or record.created_at) * 1000),
        "value": {
            "created_at": record.created_at,
            "embedding_model": record.embedding_model,
            "source": source.source,
            "observed_at": source.observed_at,
        },
        "embed": False,
        **({} if record.vector is None else {"vector": array("d", record.vector.values), "model": model}),
    }


def _record(memory: Memory) -> prism.VectorRecord:
    kept = memory.value if isinstance(memory.value, dict) else {}
    return prism.VectorRecord(
        id=memory.id if memory.key is None else memory.key,
        collection=memory.collection,
        content=memory.text or "",
        created_at=kept.get("created_at", int(memory.observed_at.timestamp())),
        vector=None if memory.vector is None else prism.Vector(list(memory.vector)),
        embedding_model=kept.get("embedding_model", memory.model),
        metadata=memory.meta or {},
        provenance=prism.Provenance(kept.get("source"), memory.author, kept.get("observed_at")),
    )


class MemorydVectorStore:
    """Keeps each of Prism's collections in the user tier's collection of that name.

    With `exact=False` a search uses the daemon's short codes. It is far quicker in a large collection, and
    may miss about one in a hundred of the nearest.
    """

    def __init__(self, client: Client | None = None, *, exact: bool = True) -> None:
        self._memory, self._exact = client or Client(agent="prism"), exact

    def _first(self, collection: str, where: dict[str, Any]) -> Memory | None:
        return next(self._memory.list(**_selection(collection, where), limit=1, fields=["value"]), None)

    def _models(self, collection: str) -> tuple[str | None, str | None]:
        """Returns the model name under which the daemon stores the vectors, and the one in the records."""
        embedded = self._first(collection, _EMBEDDED)
        named = embedded if embedded and _record(embedded).embedding_model is not None else None
        named = named or self._first(collection, {"value.embedding_model": {"$gte": ""}})
        return embedded.model if embedded else None, _record(named).embedding_model if named else None

    def upsert(self, records: Iterable[prism.VectorRecord]) -> None:
        """As in Prism's own store, the records before an invalid one are kept."""
        models: dict[str, tuple[str | None, str | None]] = {}
        writes: list[Write] = []
        size = 0
        try:
            for record in records:
                kept_as, named = models.get(record.collection) or self._models(record.collection)
                if None not in (named, record.embedding_model) and named != record.embedding_model:
                    problem = (
                        f"collection {record.collection!r} has {named!r}, not {record.embedding_model!r}"
                    )
                    raise prism.MemoryError(prism.ErrorCode.EMBEDDING_SPACE_MISMATCH, problem)
                named = record.embedding_model if named is None else named
                if record.vector is not None:
                    kept_as = kept_as or named or "unnamed"
                    size += 8 * record.vector.dimensions()
                models[record.collection] = kept_as, named
                writes.append(("put", _fields(record, kept_as)))
                size += len(record.content) + len(repr(record.metadata))
                if len(writes) >= _BATCH_RECORDS or size >= _BATCH_BYTES:
                    full, writes, size = writes, [], 0
                    self._write(full)
        finally:
            self._write(writes)

    def _write(self, writes: list[Write]) -> None:
        with _prism_errors():
            try:
                if writes:
                    self._memory.batch(writes)
            except InvalidRequest as error:
                self._write(writes[: error.index or 0])
                raise

    def _nearest(self, collection: str, query: prism.VectorQuery) -> list[Memory]:
        if (embedded := self._first(collection, _EMBEDDED)) is None:
            return []
        filters = (
            equals_any(f"meta.{key}", wanted if isinstance(wanted, list | tuple) else [wanted])
            for key, wanted in query.filter.items()
        )
        options: dict[str, Any] = _selection(collection, *filters) | {
            "exact": self._exact,
            "with_vector": True,
            "overfetch": 1,
        }
        vector, limit = array("d", query.vector.values), min(query.limit + 1, _MAX_HITS)
        while True:
            hits = self._memory.recall(vector=vector, model=embedded.model or "", limit=limit, **options).hits
            # Prism breaks a tie in favour of the older record, so every record tied for last place is needed.
            if len(hits) < limit or limit == _MAX_HITS or hits[-1].score < hits[query.limit - 1].score - 1e-6:
                return [hit.memory for hit in hits]
            limit = min(2 * limit, _MAX_HITS)

    def search(self, query: prism.VectorQuery) -> list[prism.VectorMatch]:
        if query.limit <= 0:
            return []
        with _prism_errors():
            found = [memory for name in set(query.collections) for memory in self._nearest(name, query)]
        records = (_record(memory) for memory in sorted(found, key=lambda memory: memory.id))
        matches = [prism.VectorMatch(it, query.vector.cosine(it.vector)) for it in records if it.vector]
        matches.sort(key=lambda match: match.similarity, reverse=True)
        minimum = query.min_similarity
        return [match for match in matches if minimum is None or match.similarity >= minimum][: query.limit]

    def forget(self, collection: str, record_ids: Sequence[str]) -> int:
        parts = (record_ids[at : at + _BATCH_RECORDS] for at in range(0, len(record_ids), _BATCH_RECORDS))
        return sum(self._memory.forget(**_selection(collection, {"key": list(part)})) for part in parts)

    def purge(self, collection: str) -> int:
        return self._memory.forget(**_selection(collection))

    def purge_observed_before(self, collection: str, before: int) -> int:
        return self._memory.forget(**_selection(collection, {"observed_at": {"$lt": before * 1000}}))

    def count(self, collection: str, embedded_only: bool = False) -> int:
        return self._memory.count(**_selection(collection, *[_EMBEDDED] * embedded_only))

    def unembedded(self, collection: str, limit: int = 100) -> list[prism.VectorRecord]:
        """Returns the records in the order of their ids, in which they were first stored."""
        waiting = self._memory.list(**_selection(collection, _UNEMBEDDED), fields=[])
        memories = map(self._memory.get, sorted(memory.id for memory in waiting)[:limit])
        return [_record(memory) for memory in memories if memory]

    def durability(self) -> prism.Durability:
        return next(prism.Durability(it.durability) for it in self._memory.info().tiers if it.tier == "user")
