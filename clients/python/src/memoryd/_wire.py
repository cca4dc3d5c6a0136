"""Converts Python's times, durations and arrays to and from the protocol's forms."""

import math
from array import array
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta, timezone
from typing import Any

from .errors import InvalidRequest

Fields = dict[str, Any]

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_MILLISECOND = timedelta(milliseconds=1)
_TIMES = ("observed_at", "created_at", "updated_at", "expires_at", "due_at")
_DURATIONS = frozenset({"ttl", "max_age", "half_life", "older_than", "timeout"})
_PACKED = {"f": "f32", "d": "f64"}


def to_datetime(ms: int) -> datetime:
    return _EPOCH + ms * _MILLISECOND


def to_array(vector: Sequence[float] | Mapping[str, bytes]) -> Sequence[float]:
    if not isinstance(vector, Mapping):
        return vector
    return array("f", vector["f32"]) if "f32" in vector else array("d", vector["f64"])


def seconds(duration: float | timedelta) -> float:
    return duration.total_seconds() if isinstance(duration, timedelta) else duration


def _times(value: Any) -> Any:
    """Converts a time, or a filter's condition on a time, to milliseconds."""
    if isinstance(value, datetime):
        if value.utcoffset() is None:
            raise InvalidRequest(f"{value} has no time zone; give it one, as with `.astimezone()`")
        return (value - _EPOCH) // _MILLISECOND
    if isinstance(value, Mapping):
        return {operator: _times(operand) for operator, operand in value.items()}
    return [_times(item) for item in value] if isinstance(value, list | tuple) else value


def _vector(vector: Any) -> Any:
    try:
        view = memoryview(vector)
    except TypeError:
        return vector
    return {_PACKED[view.format]: view.tobytes()} if view.ndim == 1 and view.format in _PACKED else vector


def map_filter(where: Any, change: Callable[[str, Any], tuple[str, Any]]) -> Any:
    """Applies `change` to each field and its condition."""
    if isinstance(where, list | tuple):
        return [map_filter(part, change) for part in where]
    if not isinstance(where, Mapping):
        return where
    return dict(
        (name, map_filter(it, change)) if name in ("$and", "$or", "$not") else change(name, it)
        for name, it in where.items()
    )


def arguments(given: Any) -> Any:
    """Converts arguments to their wire form. Invalid ones pass unchanged, so that the daemon names them."""
    if not isinstance(given, Mapping):
        return given
    converted = {}
    for name, value in given.items():
        if name in _DURATIONS:
            name += "_ms"
            if isinstance(value, int | float | timedelta) and math.isfinite(seconds(value)):
                value = math.ceil(round(seconds(value) * 1000, 3))
        elif convert := _CONVERSIONS.get(name):
            value = convert(value)
        converted[name] = value
    return converted


_CONVERSIONS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys((*_TIMES, "edited_at", "as_of", "since", "until"), _times),
    **dict.fromkeys(("set", "weighting"), arguments),
    "vector": _vector,
    "where": lambda where: map_filter(where, lambda name, it: (name, _times(it) if name in _TIMES else it)),
}


def plain(value: Any) -> Any:
    """Converts a value that MessagePack cannot encode directly."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, datetime):
        raise TypeError(f"{value} has no time zone")
    if isinstance(value, int):
        raise TypeError("an integer needs more than 64 bits")
    raise TypeError(f"MessagePack cannot encode a {type(value).__name__}")
