"""The Python client of memoryd. The daemon enforces all the rules. Start at `Client` or `AsyncClient`."""

from ._link import VERSION as __version__
from .agent import Agent
from .client import AsyncClient, Client
from .errors import (
    Conflict,
    InvalidRequest,
    MemorydError,
    NotFound,
    QuotaExceeded,
    Rejected,
    TimedOut,
    TooLarge,
    Unauthorized,
    Unavailable,
)
from .replies import Event, Hit, Memory, Message, Prompt, Recalled, Stored
from .session import Session
from .watch import Subscription, Watch

__all__ = [
    "Agent",
    "AsyncClient",
    "Client",
    "Conflict",
    "Event",
    "Hit",
    "InvalidRequest",
    "Memory",
    "MemorydError",
    "Message",
    "NotFound",
    "Prompt",
    "QuotaExceeded",
    "Recalled",
    "Rejected",
    "Session",
    "Stored",
    "Subscription",
    "TimedOut",
    "TooLarge",
    "Unauthorized",
    "Unavailable",
    "Watch",
    "__version__",
]
