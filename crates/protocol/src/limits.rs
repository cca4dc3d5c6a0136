//! The stated limits. Past one, the answer is `too_large` or `unavailable`.

const MIB: usize = 1 << 20;

pub const FRAME_BYTES: usize = 64 * MIB;
/// Text, value, meta and vector together.
pub const MEMORY_BYTES: usize = 16 * MIB;
/// A memory's text, a query or a filter.
pub const TEXT_BYTES: usize = MIB;
pub const NAME_BYTES: usize = 1024;
/// Levels of lists and maps within one value, meta or filter.
pub const NESTING: usize = 128;
pub const VECTOR_DIMENSIONS: usize = 16_384;
/// Operations in a batch, and items in any other list of arguments.
pub const BATCH_OPERATIONS: usize = 10_000;
/// Memories in a page, and hits of a recall.
pub const PAGE_MEMORIES: usize = 10_000;
/// `limit` times `overfetch`.
pub const RECALL_CANDIDATES: usize = 100_000;
pub const FILTER_CONDITIONS: usize = 1024;
pub const SETTLE_MS: u64 = 24 * 60 * 60 * 1000;
pub const CONNECTIONS: usize = 1024;
pub const CONTEXT_TOKENS: usize = 200_000;
/// Memories that one section of a context can choose from.
pub const CONTEXT_SECTION: usize = 1000;
/// Links that start from one memory.
pub const LINKS: usize = 1000;
/// For each user.
pub const INDEXES: usize = 32;
/// A user's saved settings, all together.
pub const PREFERENCES_BYTES: usize = MIB;
/// Categories to detect, and examples of each.
pub const CATEGORIES: usize = 32;
pub const CATEGORY_EXAMPLES: usize = 32;
/// Memories or faults that a report names.
pub const REPORT_ITEMS: usize = 1000;
pub const TOKENS: usize = 1000;
/// That one token names.
pub const TOKEN_USERS: usize = 100;
/// Users with a quota of their own.
pub const QUOTAS: usize = 10_000;
/// How long a `cypher` query may run.
pub const CYPHER_MS: usize = 60_000;
