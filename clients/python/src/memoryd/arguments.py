"""The keyword arguments of the operations. The protocol's manual says what each means."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, Literal, Protocol, TypedDict

Tier = Literal["working", "session", "discovery", "user"]
Kind = Literal["episodic", "semantic", "prospective", "procedural", "working"]
Origin = Literal["observation", "intention"]
Mode = Literal["hybrid", "semantic", "keyword"]
Evict = Literal["oldest", "least_used", "least_important"]
Rights = Literal["read", "write", "admin"]
IndexType = Literal["field", "text"]
Prioritise = Literal["relevance", "recency"]
Tokenizer = Literal["o200k_base", "cl100k_base"]
EventType = Literal["put", "delete", "expire", "evict", "discovery", "due", "session_end", "gap", "alert"]
Filter = Mapping[str, Any]
#: A number is in seconds.
Duration = float | timedelta


class Array(Protocol):
    """Any array with a `tolist` method, such as NumPy's."""

    def tolist(self) -> Any: ...


Vector = Sequence[float] | Array


class Keyed(TypedDict, total=False):
    request_key: str | None


class Place(TypedDict, total=False):
    key: str | None
    tier: Tier | None
    session: str | None
    collection: str | None


class Details(TypedDict, total=False):
    kind: Kind | None
    author: str | None
    meta: Mapping[str, Any] | None
    vector: Vector | None
    model: str | None
    embed: bool | None
    importance: float | None
    pinned: bool | None
    observed_at: datetime | None
    expires_at: datetime | None
    due_at: datetime | None
    ttl: Duration | None


class Content(Details, total=False):
    value: Any
    origin: Origin | None
    category: str | None
    confidence: float | None


class Changes(Place, Content, total=False):
    text: str


class Versioned(Keyed, total=False):
    if_version: int | None


class Store(Details, Versioned, total=False):
    collection: str | None
    supersedes: Sequence[str] | None
    similar: int | None


class Put(Place, Content, Versioned, total=False):
    supersedes: Sequence[str] | None
    similar: int | None


class Consistent(TypedDict, total=False):
    consistent: bool


class Peeking(TypedDict, total=False):
    peek: bool


class Get(Place, Consistent, Peeking, total=False):
    with_vector: bool


class Delete(Place, Versioned, total=False):
    pass


class Update(Delete, total=False):
    set: Changes
    unset: Sequence[str]


class Narrowing(TypedDict, total=False):
    collections: Sequence[str] | None
    where: Filter | None


class Selection(Narrowing, total=False):
    tiers: Sequence[Tier] | None
    session: str | None


class ListSessions(Selection, Consistent, total=False):
    pass


class Count(Selection, Consistent, total=False):
    as_of: datetime | None


class Reading(Consistent, total=False):
    limit: int | None
    fields: Sequence[str]


class ListInTier(Narrowing, Reading, total=False):
    offset: int
    newest_first: bool
    as_of: datetime | None
    with_vector: bool


class List(ListInTier, Selection, total=False):
    pass


class Forget(Selection, Keyed, total=False):
    all: bool


class Weighting(TypedDict, total=False):
    relevance: float
    recency: float
    half_life: Duration


class Search(Narrowing, Reading, Peeking, total=False):
    vector: Vector
    model: str
    mode: Mode
    weighting: Weighting
    overfetch: int
    min_score: float | None
    only_relevant: bool
    as_of: datetime | None
    explain: bool
    rerank: bool
    exact: bool
    with_vector: bool


class Recall(Search, Selection, total=False):
    pass


class Similar(Selection, Reading, Peeking, total=False):
    min_score: float | None


class Conflicts(Selection, total=False):
    limit: int | None
    cursor: str | None


class History(Place, Consistent, total=False):
    fields: Sequence[str]


class Related(Place, Reading, total=False):
    type: str
    direction: Literal["both", "out", "in"]
    depth: int


class Budget(TypedDict, total=False):
    max_tokens: int
    short_term: int
    long_term: int
    prioritise: Prioritise
    include_discoveries: bool
    tokenizer: Tokenizer


class ContextOptions(Budget, Narrowing, Consistent, Peeking, total=False):
    as_of: datetime | None


class Analytics(Selection, Consistent, total=False):
    since: datetime | None
    until: datetime | None
    limit: int
    group_by: str | None
    time_zone: str | None


class Cypher(TypedDict, total=False):
    tier: Tier
    limit: int


class Configure(Keyed, total=False):
    reset: bool


class ConfigureContext(Budget, Configure, total=False):
    pass


class ConfigureCollection(Configure, total=False):
    tier: Tier
    max_items: int
    max_bytes: int
    max_age: Duration
    evict: Evict
    searchable: bool


class Category(TypedDict):
    name: str
    description: str
    examples: Sequence[str]


class _Commit(TypedDict, total=False):
    commit: str | None


class Project(_Commit):
    name: str
    collections: Sequence[str]
    checkouts: Sequence[Mapping[str, str]]
    capture: bool


class ConfigureDiscovery(Configure, total=False):
    min_confidence: float
    categories: Sequence[str]
    schemas: Mapping[str, Any]
    reference_collection: str
    detect: Sequence[Category]


class ConfigureQuota(TypedDict, total=False):
    max_memories: int
    max_bytes: int
    reset: bool


class Import(Keyed, total=False):
    dry_run: bool
    more: bool
    revive: bool


class Destination(TypedDict, total=False):
    collection: str
    session: str


class SyncNotes(Destination, Keyed, total=False):
    revive: bool


class ListNoteFiles(Destination, total=False):
    limit: int
    cursor: str


class CreateToken(TypedDict, total=False):
    users: Sequence[str]
    all_users: bool
    name: str


class Subscribe(Selection, total=False):
    position: str | None
    all_users: bool


class Watching(Subscribe, total=False):
    events: Sequence[EventType]


class Extent(TypedDict, total=False):
    users: Sequence[str]
    tiers: Sequence[Tier]


class Restore(Extent, total=False):
    dry_run: bool
    overwrite: bool
    revive: bool
    keys: str
