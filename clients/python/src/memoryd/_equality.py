"""Builds filters that match as Python's `==` does, for the adapters."""

from collections.abc import Iterable
from typing import Any


def equals_any(path: str, wanted: Iterable[Any]) -> dict[str, Any]:
    """Matches like `mapping.get(key) in wanted`, where a missing field is None and True equals 1."""
    values = list(wanted)
    truths = [value for value in values if isinstance(value, int | float) and value in (0, 1)]
    given = {path: {"$in": [*values, *map(bool, truths), *map(int, truths)]}}
    return {"$or": [given, {path: {"$exists": False}}]} if None in values else given


def all_of(filters: Iterable[dict[str, Any]]) -> dict[str, Any]:
    return {"$and": parts} if (parts := list(filters)) else {}
