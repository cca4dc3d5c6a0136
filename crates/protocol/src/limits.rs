//! The protocol's limits. A request that exceeds one fails with `too_large` or `unavailable`.

const MIB: usize = 1 << 20;

pub const FRAME_BYTES: usize = 64 * MIB;
/// The size of a memory's text, value, meta and vector together.
pub const MEMORY_BYTES: usize = 16 * MIB;
/// The size of a memory's text, a query or a filter.
pub const TEXT_BYTES: usize = MIB;
pub const NAME_BYTES: usize = 1024;
/// The depth of lists and maps within one value, meta or filter.
pub const NESTING: usize = 128;
pub const VECTOR_DIMENSIONS: usize = 16_384;
/// The number of operations in a batch, and of items in any other list of arguments.
pub const BATCH_OPERATIONS: usize = 10_000;
/// The number of notes in one file.
pub const FILE_NOTES: usize = 100_000;
/// The size of the files in one `notes.sync`.
pub const NOTES_BYTES: usize = 48 * MIB;
/// The number of memories in a page, and of hits in a recall.
pub const PAGE_MEMORIES: usize = 10_000;
/// The product of a recall's `limit` and `overfetch`.
pub const RECALL_CANDIDATES: usize = 100_000;
pub const FILTER_CONDITIONS: usize = 1024;
pub const SETTLE_MS: u64 = 24 * 60 * 60 * 1000;
pub const CONNECTIONS: usize = 1024;
pub const CONTEXT_TOKENS: usize = 200_000;
/// The number of memories that one section of a context can choose from.
pub const CONTEXT_SECTION: usize = 1000;
/// An import or a restore lowers a higher `version` to this. The 2⁵² updates that would take it beyond what an
/// import accepts can never happen.
pub const IMPORTED_VERSION: u64 = 3 << 52;
/// The number of links that start from one memory.
pub const LINKS: usize = 1000;
/// The number of indexes for each user.
pub const INDEXES: usize = 32;
/// The total size of a user's saved settings.
pub const PREFERENCES_BYTES: usize = MIB;
/// The number of categories to detect, and of examples for each category.
pub const CATEGORIES: usize = 32;
pub const CATEGORY_EXAMPLES: usize = 32;
/// The number of memories or faults that a report lists.
pub const REPORT_ITEMS: usize = 1000;
pub const TOKENS: usize = 1000;
/// The number of users that one token names.
pub const TOKEN_USERS: usize = 100;
/// The number of users who have their own quota.
pub const QUOTAS: usize = 10_000;
/// How long a `cypher` query may run.
pub const CYPHER_MS: usize = 60_000;
