/** Arguments and replies. Their fields have the protocol's names, and its manual says what each means. */

export type Tier = "working" | "session" | "discovery" | "user";
export type Kind = "episodic" | "semantic" | "prospective" | "procedural" | "working";
export type Origin = "observation" | "intention";
export type Mode = "hybrid" | "semantic" | "keyword";
export type Evict = "oldest" | "least_used" | "least_important";
export type Rights = "read" | "write" | "admin";
export type IndexType = "field" | "text";
export type EventType =
  "put" | "delete" | "expire" | "evict" | "discovery" | "due" | "session_end" | "gap" | "alert";
export type Vector = readonly number[] | Float32Array | Float64Array;
export type Filter = Readonly<Record<string, unknown>>;

export interface CallOptions {
  signal?: AbortSignal;
  timeout_ms?: number;
}

export interface Keyed {
  request_key?: string;
}

export interface Versioned extends Keyed {
  if_version?: number;
}

export interface Place {
  key?: string;
  tier?: Tier;
  session?: string;
  collection?: string;
}

export type Address = { id: string } | (Place & { key: string });

export interface Content {
  kind?: Kind;
  origin?: Origin;
  author?: string;
  text?: string;
  /** A `Uint8Array` is binary. Integers past 2^53 are `bigint`, and a map with keys other than text a `Map`. */
  value?: unknown;
  meta?: Record<string, unknown>;
  category?: string;
  vector?: Vector;
  model?: string;
  embed?: boolean;
  importance?: number;
  confidence?: number;
  pinned?: boolean;
  observed_at?: Date;
  expires_at?: Date;
  due_at?: Date;
}

export interface Memory extends Place, Content {
  id: string;
  tier: Tier;
  collection: string;
  kind: Kind;
  agent?: string;
  novelty?: "novel" | "known";
  links?: { type: string; to: string }[];
  superseded?: boolean;
  observed_at: Date;
  created_at: Date;
  updated_at: Date;
  edited_at?: Date;
  version: number;
}

export interface Changes extends Place, Content {
  ttl_ms?: number;
}

export interface Put extends Changes, Versioned {
  supersedes?: readonly string[];
  /** How many of the nearest earlier memories the reply lists. */
  similar?: number;
}

/** The fields of a `put` through a view, which supplies the tier and the session itself. */
export type Store = Omit<Put, "tier" | "session" | "text">;
export type Update = Address &
  Versioned & { set?: Changes; unset?: readonly (keyof Changes | "superseded")[] };
export type Delete = Address & Versioned;
export type Write =
  { op: "put"; args: Put } | { op: "update"; args: Update } | { op: "delete"; args: Delete };

export interface Stored {
  id: string;
  version: number;
  duplicate?: boolean;
  similar?: Hit[];
  notice?: string;
}

export type Incoming = Partial<Memory> & { repeat?: number; source_id?: string };

export interface Import extends Keyed {
  memories: readonly Incoming[];
  dry_run?: boolean;
  more?: boolean;
  revive?: boolean;
}

export interface Imported {
  stored: number;
  skipped: number;
  expired: number;
  forgotten: number;
}

export type Destination = Pick<Place, "collection" | "session">;

export interface NoteFile extends Pick<Content, "meta" | "observed_at"> {
  path: string;
  renamed_from?: string;
  title?: string;
  modified_at?: number;
  notes: readonly { line: number; headings?: readonly string[]; text: string; imported_as?: Incoming }[];
}

export interface SyncNotes extends Destination, Keyed {
  files: readonly NoteFile[];
  revive?: boolean;
}

export interface NotesSynced {
  stored: number;
  unchanged: number;
  superseded: number;
  forgotten: number;
}

export interface ListNoteFiles extends Destination {
  limit?: number;
  cursor?: string;
}

export interface SyncedFiles {
  files: { path: string; sample: number[] }[];
  cursor: string | null;
}

export interface Narrowing {
  collections?: readonly string[];
  where?: Filter;
}

export interface Selection extends Narrowing {
  tiers?: readonly Tier[];
  session?: string;
}

export interface Consistent {
  /** Makes the read see every write that other daemons have acknowledged. */
  consistent?: boolean;
}

export interface Peeking {
  /** Keeps the read from counting as a use of the memories. */
  peek?: boolean;
}

export interface Reading extends Consistent {
  limit?: number;
  fields?: readonly (keyof Memory)[];
}

export interface List extends Narrowing, Reading {
  offset?: number;
  newest_first?: boolean;
  as_of?: Date;
  with_vector?: boolean;
}

export interface Search extends Narrowing, Reading, Peeking {
  vector?: Vector;
  model?: string;
  mode?: Mode;
  weighting?: { relevance?: number; recency?: number; half_life_ms?: number };
  overfetch?: number;
  min_score?: number;
  only_relevant?: boolean;
  as_of?: Date;
  explain?: boolean;
  rerank?: boolean;
  exact?: boolean;
  with_vector?: boolean;
}

export interface Hit {
  memory: Memory;
  score: number;
  similarity: number | null;
  /** The id of another hit, of which this one is a later close neighbour. */
  later_than?: string;
  /** The passages of a long text that match the query. */
  excerpt?: string;
  explanation?: Record<string, number>;
  matched?: string[];
}

export interface Recalled {
  hits: Hit[];
  unembedded: number;
  mode: Mode;
  notice?: string;
}

export type Related = Address &
  Reading & { type?: string; direction?: "both" | "out" | "in"; depth?: number };

export interface Relatives {
  related: { memory: Memory; type: string; direction: "out" | "in"; via: string; depth: number }[];
  truncated: boolean;
}

export type History = Address & Omit<Reading, "limit">;

export interface Chain {
  memories: Memory[];
  truncated: boolean;
}

export interface ForgetPreview {
  selected: number;
  /** How many of the selected memories are pinned. */
  pinned: number;
  /** The findings outside the selection that would be deleted with it. */
  deleted_findings: { count: number; memories: Memory[] };
  kept_findings: { count: number; memories: Memory[] };
}

export interface Conflicts {
  pairs: { earlier: Memory; later: Memory; similarity: number | null }[];
  cursor: string | null;
}

export interface Budget {
  max_tokens?: number;
  short_term?: number;
  long_term?: number;
  prioritise?: "relevance" | "recency";
  include_discoveries?: boolean;
  tokenizer?: "o200k_base" | "cl100k_base";
}

export type ContextDefaults = Required<Omit<Budget, "long_term">> & { long_term?: number | null };

export interface Context extends Budget, Narrowing, Consistent, Peeking {
  query?: string;
  session?: string;
  as_of?: Date;
  messages?: boolean;
}

export interface Message {
  role: "system" | "user" | "assistant";
  content: string;
}

export type Section = "working" | "user" | "discoveries" | "long_term" | "short_term";

export interface Prompt {
  text: string;
  /** This is set only if messages were requested. */
  messages?: Message[];
  tokens: number;
  section_tokens: Record<Section, number>;
  max_tokens: number;
  sections: Record<Section, Memory[]>;
  omitted: { id: string; section: Section; reason: "dropped" | "shortened" }[];
  notes: { id: string; excerpt?: string | null; later_than?: string | null }[];
}

export interface SessionInfo {
  session: string;
  memories: number;
  counts: Record<Tier, number>;
  agents: string[];
  first_activity: Date;
  last_activity: Date;
}

export type Configure<Settings> = Keyed & { reset?: boolean } & {
  [Name in keyof Settings]?: NonNullable<Settings[Name]>;
};

export interface CollectionSettings {
  tier: Tier;
  collection: string;
  max_items: number | null;
  max_bytes: number | null;
  max_age_ms: number | null;
  evict: Evict;
  searchable: boolean;
}

export interface DiscoveryRules {
  min_confidence: number;
  categories: string[];
  schemas: Record<string, unknown> | null;
  reference_collection: string | null;
  detect: { name: string; description: string; examples: string[] }[];
}

export interface Project {
  name: string;
  collections: string[];
  checkouts: { id: string; folder: string; origin?: string }[];
  commit?: string;
  capture: boolean;
}

export interface Projects {
  projects: (Project & { folder: string | null; memories: number })[];
  version: string;
}

export interface Index {
  path: string;
  type: IndexType;
}

export interface SavedSettings {
  context: Budget;
  collections: CollectionSettings[];
  discovery: DiscoveryRules;
  indexes: Index[];
}

export interface Subscribe extends Selection {
  position?: string;
  all_users?: boolean;
}

export interface Event {
  type: EventType;
  position: string;
  user?: string;
  id?: string;
  tier?: Tier;
  collection?: string;
  session?: string;
  memory?: Memory;
  alert?: Alert;
}

export interface Info {
  version: string;
  protocol: number;
  pid: number;
  uptime_ms: number;
  user: string;
  memories: number;
  unembedded: number;
  expired: number;
  needs_multilingual_model: boolean;
  model: { name: string; state: "downloading" | "ready" | "unavailable"; detail?: string };
  tiers: {
    tier: Tier;
    backend: string;
    version: string;
    url?: string;
    durability: "durable" | "delayed" | "volatile";
    detail?: string;
    capabilities: string[];
    memories: number;
  }[];
  tasks: { name: string; last_run: Date | null; result: string; failures: number; failing: boolean }[];
  ram: { resident_mb: number; limit_mb: number; cached_bytes: number };
  notices: string[];
}

export interface Alert {
  kind:
    | "ram_pressure"
    | "low_disk"
    | "backlog"
    | "task_failing"
    | "backup_failed"
    | "damage"
    | "key_missing"
    | "backend_unreachable";
  subject: string | null;
  state: "raised" | "cleared";
  message: string;
  since: Date;
}

export interface Figures extends Pick<Info, "memories" | "unembedded" | "ram" | "tasks"> {
  /** This is null for the whole daemon's metrics. Only those have `disk_bytes` and `alerts`. */
  user: string | null;
  users: number;
  tiers: Record<Tier, number>;
  kinds: Record<Kind, number>;
  stored_bytes: number;
  saved_bytes: number;
  disk_bytes: number | null;
  measuring: boolean;
  operations: { op: string; count: number; mean_ms: number; median_ms: number; p99_ms: number }[];
  cache: { hits: number; misses: number; hit_rate: number | null };
  agents: { agent: string | null; user: string | null; connections: number }[];
  last_backup: Date | null;
  alerts: Alert[] | null;
}

export interface Analytics extends Selection, Consistent {
  since?: Date;
  until?: Date;
  limit?: number;
  group_by?: string;
  time_zone?: string;
}

export interface Frequency {
  value: unknown;
  count: number;
}

export interface Activity {
  writes: number;
  reads: number;
}

export interface Analysis {
  time_zone: string | null;
  memories: number;
  earlier: number;
  sessions: number;
  active_days: number;
  agents: Frequency[];
  categories: Frequency[];
  groups?: Frequency[];
  hours: Activity[];
  weekdays: Activity[];
  days: (Activity & { day: string })[];
  most_recalled: { memory: Memory; recalls: number; last_recalled_at: Date }[];
  never_recalled: number;
  oldest_never_recalled: Memory[];
  truncated: boolean;
}

export interface Rows {
  rows: Record<string, unknown>[];
  truncated: boolean;
}

export interface Maintained {
  expired: number;
  past_retention: number;
  memories: { user: string; id: string }[];
  recompressed: number;
  bytes_saved: number;
  dead_entries: number;
  snapshots: number;
  receipts: number;
}

export interface Verified {
  records: number;
  memories: number;
  damaged: number;
  repaired: number;
  damage: { user?: string; id?: string; problem: string; repaired: boolean }[];
}

export interface Compacted {
  users: number;
  records: number;
  bytes_before: number;
  bytes_after: number;
}

export interface Extent {
  users?: readonly string[];
  tiers?: readonly Tier[];
}

export interface BackedUp {
  /** The id of the master key that opens it. */
  key: string;
  memories: number;
  users: number;
  /** The number of damaged records that it lacks, if there are any. `verify` names them. */
  damaged?: number;
}

export interface Restore extends Extent {
  dry_run?: boolean;
  overwrite?: boolean;
  revive?: boolean;
  keys?: string;
}

export interface Restored {
  taken_at: Date;
  restored: number;
  unchanged: number;
  newer: number;
  expired: number;
  unfit: number;
  forgotten_users: string[];
}

export interface Token {
  id: string;
  name: string | null;
  rights: Rights;
  /** This is null if the token is for all users. */
  users: string[] | null;
  created_at: Date;
}

export interface Quota {
  memories: number;
  bytes: number;
  max_memories: number | null;
  max_bytes: number | null;
}
