//! The graph that graph backends keep beside the records. It contains none of a user's text.

use std::time::Duration;

use crate::{Bytes, Result};

/// A keyed hash of a name.
pub type NameHash = [u8; 16];

/// A session or an agent, which has an edge to each of its memories.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum MemoryGroup {
    Session(NameHash),
    Agent(NameHash),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LinkType {
    ChildOf,
    Supersedes,
    DetectedIn,
    /// A link type that a caller named.
    Other(NameHash),
}

/// A memory's node. The node exists exactly as long as the memory's record does.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub record: Bytes,
    pub id: String,
    pub holders: Vec<MemoryGroup>,
    /// Each link's type, and the record key of its target. A link to a memory with no node is left out.
    pub links: Vec<(LinkType, Bytes)>,
}

#[derive(Clone, Debug, Default)]
pub struct GraphEdits {
    /// Each node appears at most once. Its holders and links replace those that it had.
    pub put: Vec<Node>,
    /// The record keys of the nodes to remove, together with their edges.
    pub removed: Vec<Bytes>,
    /// Each of these holders is removed if it has no memory left.
    pub released: Vec<MemoryGroup>,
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
    /// A memory's node, identified by its record key.
    Memory(Bytes),
}

/// The named cells of a row or a map.
pub type Cells = Vec<(String, Cell)>;

pub trait Graph {
    /// Returns up to `limit` rows of a Cypher query. The inner error says what is wrong with the query.
    fn query(&self, cypher: &str, limit: usize, time: Duration) -> Result<Result<Vec<Cells>, String>>;
}
