"""Translates LangGraph's filters, and matches its namespace patterns."""

from collections.abc import Iterator, Mapping
from typing import Any

from langgraph.store.base import MatchCondition, SearchOp

from .._equality import equals_any


def _operator(path: str, operator: str, operand: Any) -> dict[str, Any]:
    if operator == "$eq":
        return equals_any(path, [operand])
    if operator == "$ne":
        return {"$not": equals_any(path, [operand])}
    if operator in ("$gt", "$gte", "$lt", "$lte"):
        return {path: {operator: operand}}
    raise ValueError(f"Unsupported operator: {operator}")


def _conditions(path: str, wanted: Any) -> Iterator[dict[str, Any]]:
    """A map matches if its entries match, whatever else is there. A list must match item for item."""
    if isinstance(wanted, Mapping) and any(name.startswith("$") for name in wanted):
        yield from (_operator(path, *condition) for condition in wanted.items())
    elif isinstance(wanted, Mapping):
        yield {path: {"$exists": True, "$ne": None}}
        for name, inner in wanted.items():
            yield from _conditions(f"{path}.{name}", inner)
    elif isinstance(wanted, list | tuple) and wanted:
        yield {f"{path}.{len(wanted) - 1}": {"$exists": True}, f"{path}.{len(wanted)}": {"$exists": False}}
        for position, inner in enumerate(wanted):
            yield from _conditions(f"{path}.{position}", inner)
    else:
        yield equals_any(path, [wanted])


def of_search(search: SearchOp) -> Iterator[dict[str, Any]]:
    for depth, label in enumerate(search.namespace_prefix):
        yield {f"meta.namespace.{depth}": label}
    for name, wanted in (search.filter or {}).items():
        yield from _conditions(f"value.{name}", wanted)


def matches(condition: MatchCondition, namespace: tuple[str, ...]) -> bool:
    length = len(condition.path)
    if length > len(namespace):
        return False
    labels = {"prefix": namespace[:length], "suffix": namespace[len(namespace) - length :]}[
        condition.match_type
    ]
    return all(pattern in ("*", label) for pattern, label in zip(condition.path, labels, strict=True))
