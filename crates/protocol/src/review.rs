//! The reads that help a person decide: what a deletion would remove, and which facts may conflict.

use crate::checks::check_count;
use crate::{Id, Member, Memory, Name, Packed, Result, Selection, arguments, reply};

/// The most pairs that one reply can be asked for.
const MAX_PAIRS: usize = 100;

arguments! {
    #[derive(Default)]
    pub struct PreviewForget {
        ..selection: Selection,
    }
}

impl PreviewForget {
    /// Creates the preview of a `delete` of one memory.
    pub fn of(id: Id) -> Result<Self> {
        let filter = std::collections::BTreeMap::from([("id", id.to_string())]);
        Ok(Self { selection: Selection { r#where: Some(Packed::new(&filter)?), ..Selection::default() } })
    }
}

reply! {
    pub struct Findings {
        pub count: u64,
        /// The first of them, without their values.
        pub memories: Vec<Memory>,
    }
}

reply! {
    pub struct ForgetPreview {
        pub selected: u64,
        /// How many of the selected memories are pinned.
        pub pinned: u64,
        /// The findings outside the selection that would be deleted with it.
        pub deleted_findings: Findings,
        /// The findings of the selected turns that would stay.
        pub kept_findings: Findings,
    }
}

arguments! {
    #[derive(Default)]
    pub struct FindConflicts checked by FindConflicts::check {
        pub limit: Option<u64>,
        pub cursor: Option<Name>,
        ..selection: Selection,
    }
}

impl FindConflicts {
    pub fn limit(&self) -> usize {
        self.limit.unwrap_or(20) as usize
    }

    fn check(&self) -> Result<()> {
        check_count("limit", self.limit, MAX_PAIRS)
    }
}

reply! {
    pub struct Pair {
        pub earlier: Memory,
        pub later: Memory,
        /// The cosine of their vectors, or `None` if they were compared by their words.
        pub similarity: Option<f64>,
    }
}

reply! {
    pub struct Conflicts {
        pub pairs: Vec<Pair>,
        /// Where the older facts begin, or `None` if all have been examined.
        pub cursor: Option<Name>,
    }
}
