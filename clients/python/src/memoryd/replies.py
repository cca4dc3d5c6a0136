"""The operations' replies. A field is converted when it is read, and `vars(reply)` is the wire form."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from typing import Any, Literal, TypedDict, TypeVar, overload

from . import _wire
from .arguments import (
    Category,
    EventType,
    Evict,
    IndexType,
    Kind,
    Mode,
    Origin,
    Prioritise,
    Rights,
    Tier,
    Tokenizer,
)

R = TypeVar("R", bound="Reply")


class Reply:
    @classmethod
    def of(cls: type[R], fields: dict[str, Any]) -> R:
        reply = cls.__new__(cls)
        reply.__dict__ = fields
        return reply

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={getattr(self, name)!r}" for name in vars(self))
        return f"{type(self).__name__}({fields})"


class _Converted:
    def __init__(self, convert: Callable[[Any], Any], absent: Any = None) -> None:
        self._convert, self._absent = convert, absent

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, reply: Reply | None, owner: type) -> Any:
        value = self._absent if reply is None else vars(reply).get(self._name, self._absent)
        return None if value is None else self._convert(value)

    def __set__(self, reply: Reply, value: Any) -> None:
        raise AttributeError(f"`{self._name}` is read-only")


def _read(convert: Callable[[Any], Any]) -> Any:
    return _Converted(convert)


def _time() -> Any:
    return _Converted(_wire.to_datetime)


def _each(reply: type[Reply]) -> Any:
    return _Converted(lambda items: [reply.of(item) for item in items], absent=())


class Edge(Reply):
    type: str
    to: str


class Memory(Reply):
    id: str
    key: str | None = None
    tier: Tier
    session: str | None = None
    collection: str
    kind: Kind
    origin: Origin | None = None
    author: str | None = None
    agent: str | None = None
    text: str | None = None
    value: Any = None
    meta: dict[str, Any] | None = None
    category: str | None = None
    novelty: Literal["novel", "known"] | None = None
    links: list[Edge] = _each(Edge)
    superseded: bool = False
    #: A list, or an `array.array` for one that was stored from an array. `numpy.asarray` takes either.
    vector: Sequence[float] | None = _read(_wire.to_array)
    model: str | None = None
    embed: bool = True
    importance: float = 0.5
    confidence: float = 1.0
    pinned: bool = False
    observed_at: datetime = _time()
    created_at: datetime = _time()
    updated_at: datetime = _time()
    edited_at: datetime | None = _time()
    expires_at: datetime | None = _time()
    due_at: datetime | None = _time()
    version: int


class Deleted(Reply):
    deleted: int


class Imported(Reply):
    stored: int
    skipped: int
    expired: int
    forgotten: int


class NotesSynced(Reply):
    stored: int
    unchanged: int
    superseded: int
    forgotten: int


class SyncedFile(Reply):
    path: str
    sample: list[int]


class SyncedFiles(Reply):
    files: list[SyncedFile] = _each(SyncedFile)
    cursor: str | None = None


class Hit(Reply):
    memory: Memory = _read(Memory.of)
    score: float
    similarity: float | None = None
    #: The id of another hit, of which this one is a later close neighbour.
    later_than: str | None = None
    #: The passages of a long text that match the query.
    excerpt: str | None = None
    explanation: dict[str, float] | None = None
    matched: list[str] | None = None


class Stored(Reply):
    id: str
    version: int
    duplicate: bool = False
    #: The nearest earlier memories, if the `put` asked for them.
    similar: list[Hit] = _each(Hit)
    notice: str | None = None


class Recalled(Reply, Sequence[Hit]):
    """The hits, best first."""

    hits: list[Hit] = _each(Hit)
    unembedded: int
    mode: Mode
    notice: str | None = None

    def __len__(self) -> int:
        return len(vars(self)["hits"])

    def __iter__(self) -> Iterator[Hit]:
        return iter(self.hits)

    @overload
    def __getitem__(self, index: int) -> Hit: ...
    @overload
    def __getitem__(self, index: slice) -> list[Hit]: ...
    def __getitem__(self, index: int | slice) -> Hit | list[Hit]:
        return self.hits[index]


class Relative(Reply):
    memory: Memory = _read(Memory.of)
    type: str
    direction: Literal["out", "in"]
    via: str
    depth: int


class Relatives(Reply):
    related: list[Relative] = _each(Relative)
    truncated: bool


class Findings(Reply):
    count: int
    memories: list[Memory] = _each(Memory)


class ForgetPreview(Reply):
    selected: int
    pinned: int
    deleted_findings: Findings = _read(Findings.of)
    kept_findings: Findings = _read(Findings.of)


class Pair(Reply):
    earlier: Memory = _read(Memory.of)
    later: Memory = _read(Memory.of)
    similarity: float | None


class Conflicts(Reply):
    pairs: list[Pair] = _each(Pair)
    cursor: str | None


class Chain(Reply):
    """A memory's history, oldest first."""

    memories: list[Memory] = _each(Memory)
    truncated: bool

    def __len__(self) -> int:
        return len(vars(self)["memories"])

    def __iter__(self) -> Iterator[Memory]:
        return iter(self.memories)

    def __getitem__(self, index: int) -> Memory:
        return self.memories[index]


class Message(TypedDict):
    role: Literal["system", "user", "assistant"]
    content: str


class Sections(Reply):
    working: list[Memory] = _each(Memory)
    user: list[Memory] = _each(Memory)
    discoveries: list[Memory] = _each(Memory)
    long_term: list[Memory] = _each(Memory)
    short_term: list[Memory] = _each(Memory)


class Omission(Reply):
    id: str
    section: str
    reason: Literal["dropped", "shortened"]


class Note(Reply):
    id: str
    excerpt: str | None = None
    later_than: str | None = None


class Prompt(Reply):
    text: str
    #: This is set only if messages were requested.
    messages: list[Message] | None = None
    tokens: int
    section_tokens: dict[str, int]
    max_tokens: int
    sections: Sections = _read(Sections.of)
    omitted: list[Omission] = _each(Omission)
    notes: list[Note] = _each(Note)


class ContextDefaults(Reply):
    max_tokens: int
    short_term: int
    long_term: int | None = None
    prioritise: Prioritise
    include_discoveries: bool
    tokenizer: Tokenizer


class SessionInfo(Reply):
    session: str
    memories: int
    counts: dict[Tier, int]
    agents: list[str]
    first_activity: datetime = _time()
    last_activity: datetime = _time()


class CollectionSettings(Reply):
    tier: Tier
    collection: str
    max_items: int | None = None
    max_bytes: int | None = None
    max_age_ms: int | None = None
    evict: Evict
    searchable: bool


class DiscoveryRules(Reply):
    min_confidence: float
    categories: list[str]
    schemas: dict[str, Any] | None = None
    reference_collection: str | None = None
    detect: list[Category]


class Project(Reply):
    name: str
    collections: list[str]
    checkouts: list[dict[str, str]]
    commit: str | None = None
    capture: bool
    folder: str | None
    memories: int


class Projects(Reply):
    projects: list[Project] = _each(Project)
    version: str


class Index(Reply):
    path: str
    type: IndexType


class SavedSettings(Reply):
    context: dict[str, Any]
    collections: list[CollectionSettings] = _each(CollectionSettings)
    discovery: DiscoveryRules = _read(DiscoveryRules.of)
    indexes: list[Index] = _each(Index)


class Alert(Reply):
    kind: Literal[
        "ram_pressure",
        "low_disk",
        "backlog",
        "task_failing",
        "backup_failed",
        "damage",
        "key_missing",
        "backend_unreachable",
    ]
    subject: str | None = None
    state: Literal["raised", "cleared"]
    message: str
    since: datetime = _time()


class Event(Reply):
    type: EventType
    position: str
    user: str | None = None
    id: str | None = None
    tier: Tier | None = None
    collection: str | None = None
    session: str | None = None
    memory: Memory | None = _read(Memory.of)
    alert: Alert | None = _read(Alert.of)


class Going(Reply):
    user: str
    id: str


class Maintained(Reply):
    expired: int
    past_retention: int
    memories: list[Going] = _each(Going)
    recompressed: int
    bytes_saved: int
    dead_entries: int
    snapshots: int
    receipts: int


class Damage(Reply):
    user: str | None = None
    id: str | None = None
    problem: str
    repaired: bool


class Verified(Reply):
    records: int
    memories: int
    damaged: int
    repaired: int
    damage: list[Damage] = _each(Damage)


class Compacted(Reply):
    users: int
    records: int
    bytes_before: int
    bytes_after: int


class Rotated(Reply):
    key: str
    retired: str


class BackedUp(Reply):
    #: The id of the master key that opens it.
    key: str
    memories: int
    users: int
    #: The number of damaged records that it lacks. `verify` names them.
    damaged: int = 0
    #: The number of memories that an archive deleted.
    deleted: int = 0


class Restored(Reply):
    taken_at: datetime = _time()
    restored: int
    unchanged: int
    newer: int
    expired: int
    unfit: int
    forgotten_users: list[str]


class Token(Reply):
    id: str
    name: str | None = None
    rights: Rights
    #: This is None if the token is for all users.
    users: list[str] | None = None
    created_at: datetime = _time()


class CreatedToken(Token):
    token: str


class Quota(Reply):
    memories: int
    bytes: int
    max_memories: int | None = None
    max_bytes: int | None = None


class ModelInfo(Reply):
    name: str
    state: Literal["downloading", "ready", "unavailable"]
    detail: str | None = None


class Rows(Reply):
    rows: list[dict[str, Any]]
    truncated: bool


class TierInfo(Reply):
    tier: Tier
    backend: str
    version: str
    url: str | None = None
    durability: Literal["durable", "delayed", "volatile"]
    detail: str | None = None
    capabilities: list[str]
    memories: int


class TaskInfo(Reply):
    name: str
    last_run: datetime | None = _time()
    result: str
    failures: int
    failing: bool


class RamInfo(Reply):
    resident_mb: int
    limit_mb: int
    cached_bytes: int


class Info(Reply):
    version: str
    protocol: int
    pid: int
    uptime_ms: int
    user: str
    memories: int
    unembedded: int
    expired: int
    needs_multilingual_model: bool = False
    model: ModelInfo = _read(ModelInfo.of)
    tiers: list[TierInfo] = _each(TierInfo)
    tasks: list[TaskInfo] = _each(TaskInfo)
    ram: RamInfo = _read(RamInfo.of)
    notices: list[str]


class Latency(Reply):
    op: str
    count: int
    mean_ms: float
    median_ms: float
    p99_ms: float


class CacheUse(Reply):
    hits: int
    misses: int
    hit_rate: float | None = None


class ConnectedAgent(Reply):
    agent: str | None = None
    user: str | None = None
    connections: int


class Figures(Reply):
    #: This is None for the whole daemon's metrics. Only those have `disk_bytes` and `alerts`.
    user: str | None = None
    users: int
    memories: int
    tiers: dict[Tier, int]
    kinds: dict[Kind, int]
    unembedded: int
    stored_bytes: int
    saved_bytes: int
    disk_bytes: int | None = None
    measuring: bool
    ram: RamInfo = _read(RamInfo.of)
    operations: list[Latency] = _each(Latency)
    cache: CacheUse = _read(CacheUse.of)
    agents: list[ConnectedAgent] = _each(ConnectedAgent)
    tasks: list[TaskInfo] = _each(TaskInfo)
    last_backup: datetime | None = _time()
    alerts: list[Alert] | None = _each(Alert)


class Frequency(Reply):
    value: Any
    count: int


class Activity(Reply):
    writes: int
    reads: int


class ActiveDay(Activity):
    day: str


class Recollection(Reply):
    memory: Memory = _read(Memory.of)
    recalls: int
    last_recalled_at: datetime = _time()


class Analysis(Reply):
    time_zone: str | None = None
    memories: int
    earlier: int
    sessions: int
    active_days: int
    agents: list[Frequency] = _each(Frequency)
    categories: list[Frequency] = _each(Frequency)
    groups: list[Frequency] = _each(Frequency)
    hours: list[Activity] = _each(Activity)
    weekdays: list[Activity] = _each(Activity)
    days: list[ActiveDay] = _each(ActiveDay)
    most_recalled: list[Recollection] = _each(Recollection)
    never_recalled: int
    oldest_never_recalled: list[Memory] = _each(Memory)
    truncated: bool
