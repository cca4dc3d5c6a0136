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
