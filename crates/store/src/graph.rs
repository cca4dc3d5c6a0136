//! The structure that graph backends keep beside the records. None of it is text of a user's.

use std::time::Duration;

use crate::{Bytes, Result};

/// A keyed hash of a name.
pub type Opaque = [u8; 16];

/// What memories hang from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Holder {
    Session(Opaque),
    Agent(Opaque),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LinkType {
    ChildOf,
    Supersedes,
    DetectedIn,
    /// One that a caller named.
    Other(Opaque),
}

/// A memory. It has a node for just as long as it has its record.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub record: Bytes,
    pub id: String,
    pub holders: Vec<Holder>,
    /// With each target's record. A link to a memory that has no node is left out.
    pub links: Vec<(LinkType, Bytes)>,
}

#[derive(Clone, Debug, Default)]
pub struct GraphEdits {
    /// Each at most once, in place of the holders and links that it had.
    pub put: Vec<Node>,
    /// By their records. Their edges go with them.
    pub removed: Vec<Bytes>,
    /// Each goes if it has no memory left.
    pub released: Vec<Holder>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Cell {
    Null,
    Bool(bool),
    Integer(i64),
    Float(f64),
    Text(String),
    Bytes(Vec<u8>),
    List(Vec<Cell>),
    Map(Cells),
    /// A memory's node, by its record.
    Memory(Bytes),
}

/// A row, or a map, by name.
pub type Cells = Vec<(String, Cell)>;

pub trait Graph {
    /// Up to `limit` rows of a Cypher query. The inner error says what is wrong with the query.
    fn query(&self, cypher: &str, limit: usize, time: Duration) -> Result<Result<Vec<Cells>, String>>;
}
