//! The operations on links between memories, and the search for similar memories.

use crate::checks::{check_count, check_fields};
use crate::{Address, Id, Member, Memory, Name, Result, Selection, arguments, limits, reply, text_enum};

/// The type of link that keeps its target out of recall and context.
pub const SUPERSEDES: &str = "supersedes";
/// The type of link from a detected finding to the turn that it was found in.
pub const DETECTED_IN: &str = "detected_in";
/// The type of link between two similar facts that are both true, so that neither outdates the other.
pub const HOLDS_WITH: &str = "holds_with";
/// The type of link from a known discovery to the memory that it repeats.
pub const REPEATS: &str = "repeats";
/// The type of link from a novel discovery to the nearest earlier one.
pub const NEAREST_TO: &str = "nearest_to";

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
        /// If this is not given, every link from `from` to `to` is removed.
        pub r#type: Option<Name>,
        pub request_key: Option<Name>,
    }
}

reply! {
    pub struct Linked {
        /// This is false if the link already existed.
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
        /// `type` and `direction` describe the link by which the memory was first reached, and `via` is the
        /// memory at that link's other end.
        pub r#type: Name,
        pub direction: Direction,
        pub via: Id,
        pub depth: u64,
    }
}

reply! {
    pub struct Relatives {
        /// The related memories, with the nearest first.
        pub related: Vec<Relative>,
        /// Whether `limit` or the frame's size limit left out some memories.
        pub truncated: bool,
    }
}

arguments! {
    #[derive(Default)]
    pub struct History checked by History::check {
        pub fields: Option<Vec<Name>>,
        pub consistent: Option<bool>,
        ..address: Address,
    }
}

impl History {
    fn check(&self) -> Result<()> {
        self.address.check()?;
        check_fields(&self.fields)
    }
}

reply! {
    pub struct Chain {
        /// Each memory comes after those that it supersedes.
        pub memories: Vec<Memory>,
        /// Whether a limit left out some memories.
        pub truncated: bool,
    }
}

arguments! {
    pub struct Similar checked by Similar::check {
        pub id: Name,
        pub limit: Option<u64>,
        pub min_score: Option<f64>,
        pub peek: Option<bool>,
        pub fields: Option<Vec<Name>>,
        pub consistent: Option<bool>,
        ..selection: Selection,
    }
}

impl Similar {
    pub fn to(id: impl Into<Name>) -> Self {
        let (id, selection) = (id.into(), Selection::default());
        Self { id, limit: None, min_score: None, peek: None, fields: None, consistent: None, selection }
    }

    fn check(&self) -> Result<()> {
        check_fields(&self.fields)?;
        check_count("limit", self.limit, limits::PAGE_MEMORIES)
    }
}
