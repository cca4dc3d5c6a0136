"""A store and a checkpointer for LangGraph. Each takes either client, and works both sync and async."""

from .checkpointer import MemorydSaver
from .store import MemorydStore

__all__ = ["MemorydSaver", "MemorydStore"]
