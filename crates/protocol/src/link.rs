//! Links between memories, and likeness.

use crate::read::{check_count, check_fields};
use crate::{Address, Id, Member, Memory, Name, Result, Selection, arguments, limits, reply, text_enum};

/// Keeps its target out of recall and context.
pub const SUPERSEDES: &str = "supersedes";
/// From a detected finding to its turn.
pub const DETECTED_IN: &str = "detected_in";

arguments! {
    /// A link, as the memory that it starts from holds it.
    pub struct Edge {
        pub r#type: Name,
        pub to: Id,
    }
}

arguments! {
    pub struct Link {
        pub from: Name,
        pub to: Name,
        pub r#type: Name,
        pub request_key: Option<Name>,
    }
}

arguments! {
    pub struct Unlink {
        pub from: Name,
        pub to: Name,
        /// Without it, every link from the one to the other.
        pub r#type: Option<Name>,
        pub request_key: Option<Name>,
    }
}

reply! {
    pub struct Linked {
        /// False if the link was there already.
        pub created: bool,
    }
}

text_enum! {
    pub enum Direction {
        Out = "out",
        In = "in",
        Both = "both",
    }
}

arguments! {
    #[derive(Default)]
    pub struct Related checked by Related::check {
        pub r#type: Option<Name>,
        pub direction: Option<Direction>,
        pub depth: Option<u64>,
        pub limit: Option<u64>,
        pub fields: Option<Vec<Name>>,
        pub consistent: Option<bool>,
        ..address: Address,
    }
}

impl Related {
    fn check(&self) -> Result<()> {
        self.address.check()?;
        check_fields(&self.fields)?;
        check_count("depth", self.depth, limits::PAGE_MEMORIES)?;
        check_count("limit", self.limit, limits::PAGE_MEMORIES)
    }
}

reply! {
    pub struct Relative {
        pub memory: Memory,
        /// The link by which it was first reached, and the memory at that link's other end.
        pub r#type: Name,
        pub direction: Direction,
        pub via: Id,
        pub depth: u64,
    }
}

reply! {
    pub struct Relatives {
        /// The nearest first.
        pub related: Vec<Relative>,
        /// Whether `limit` or the frame left some out.
        pub truncated: bool,
    }
}

arguments! {
    pub struct Similar checked by Similar::check {
        pub id: Name,
        pub limit: Option<u64>,
        pub min_score: Option<f64>,
        pub fields: Option<Vec<Name>>,
        pub consistent: Option<bool>,
        ..selection: Selection,
    }
}

impl Similar {
    fn check(&self) -> Result<()> {
        check_fields(&self.fields)?;
        check_count("limit", self.limit, limits::PAGE_MEMORIES)
    }
}
