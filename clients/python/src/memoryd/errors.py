"""Every failure is a `MemorydError`, with one of the protocol's stable codes."""

from typing import Any


class MemorydError(Exception):
    code = "invalid_request"
    #: The position of the failing operation in a batch or import.
    index: int | None = None
    #: This is set for a write whose outcome is unknown. Resending the write with this key applies it only
    #: once.
    request_key: str | None = None


class InvalidRequest(MemorydError, ValueError):
    """The request is invalid. This includes an invalid filter or vector, and an empty memory."""


class NotFound(MemorydError, LookupError):
    code = "not_found"


class Conflict(MemorydError):
    code = "conflict"


class Rejected(MemorydError):
    code = "rejected"


class TooLarge(MemorydError):
    code = "too_large"


class QuotaExceeded(MemorydError):
    code = "quota_exceeded"


class Unauthorized(MemorydError):
    code = "unauthorized"


class Unavailable(MemorydError):
    code = "unavailable"


class TimedOut(Unavailable):
    pass


_CLASSES: dict[str, type[MemorydError]] = {
    **{
        it.code: it
        for it in (NotFound, Conflict, Rejected, TooLarge, QuotaExceeded, Unauthorized, Unavailable)
    },
    **dict.fromkeys(("invalid_request", "invalid_filter", "invalid_vector"), InvalidRequest),
    **dict.fromkeys(("dimension_mismatch", "embedding_space_mismatch", "unstorable_memory"), InvalidRequest),
}


def from_reply(reply: dict[str, Any]) -> MemorydError:
    error = _CLASSES.get(reply["code"], MemorydError)(f"{reply['message']} ({reply['code']})")
    error.code, error.index = reply["code"], reply.get("index")
    return error
