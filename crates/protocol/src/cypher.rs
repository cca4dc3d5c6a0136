//! Queries on a graph backend.

use crate::read::check_count;
use crate::{Member, Packed, Result, Tier, arguments, limits, reply};

arguments! {
    #[derive(Default)]
    pub struct Cypher checked by Cypher::check {
        pub query: String,
        /// Chooses the backend, where several are graphs.
        pub tier: Option<Tier>,
        pub limit: Option<u64>,
        pub timeout_ms: Option<u64>,
    }
}

impl Cypher {
    fn check(&self) -> Result<()> {
        check_count("limit", self.limit, limits::PAGE_MEMORIES)?;
        check_count("timeout_ms", self.timeout_ms, limits::CYPHER_MS)
    }
}

reply! {
    pub struct Rows {
        /// Each is a map of its columns.
        pub rows: Vec<Packed>,
        /// Whether `limit` or the frame left some out.
        pub truncated: bool,
    }
}
