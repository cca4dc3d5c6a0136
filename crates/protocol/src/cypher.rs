//! Queries on a graph backend.

use crate::checks::check_count;
use crate::{Member, Packed, Result, Tier, arguments, limits, reply};

arguments! {
    #[derive(Default)]
    pub struct Cypher checked by Cypher::check {
        pub query: String,
        /// Chooses the backend by its tier, if there are several graph backends.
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
        /// Each row is a map from column names to values.
        pub rows: Vec<Packed>,
        /// Whether `limit` or the frame's size limit left out some rows.
        pub truncated: bool,
    }
}
