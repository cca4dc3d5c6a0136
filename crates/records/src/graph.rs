//! Describes memories to a graph backend. Session, agent and link names are hashed first.

use memoryd_index::Row;
use memoryd_protocol::{DETECTED_IN, Edge, Id, Memory, Name, SUPERSEDES};
use memoryd_store::{GraphEdits, LinkType, MemoryGroup, Node};

use crate::layout::RecordKind;
use crate::user_records::UserRecords;

const CHILD_OF: &str = "child_of";

/// The fields of a memory that the graph stores.
#[derive(Clone, Copy, PartialEq)]
pub struct Outline<'a> {
    id: Id,
    session: &'a Option<Name>,
    agent: &'a Option<Name>,
    links: &'a [Edge],
}

impl<'a> From<&'a Row> for Outline<'a> {
    fn from(row: &'a Row) -> Self {
        Self { id: row.id, session: &row.session, agent: &row.agent, links: row.links() }
    }
}

impl<'a> From<&'a Memory> for Outline<'a> {
    fn from(memory: &'a Memory) -> Self {
        Self { id: memory.id, session: &memory.session, agent: &memory.agent, links: memory.edges() }
    }
}

fn hash_name(user_records: &UserRecords<'_>, kind: &str, name: &str) -> [u8; 16] {
    user_records.keys.hash(format!("{kind}\0{name}").as_bytes())
}

fn holders(user_records: &UserRecords<'_>, Outline { session, agent, .. }: Outline<'_>) -> Vec<MemoryGroup> {
    let session = session.iter().map(|name| MemoryGroup::Session(hash_name(user_records, "session", name)));
    session
        .chain(agent.iter().map(|name| MemoryGroup::Agent(hash_name(user_records, "agent", name))))
        .collect()
}

pub fn node(user_records: &UserRecords<'_>, outline: Outline<'_>) -> Node {
    let link = |Edge { r#type, to }: &Edge| {
        let link = match &**r#type {
            CHILD_OF => LinkType::ChildOf,
            SUPERSEDES => LinkType::Supersedes,
            DETECTED_IN => LinkType::DetectedIn,
            other => LinkType::Other(hash_name(user_records, "link", other)),
        };
        (link, user_records.key(RecordKind::Fields, *to))
    };
    Node {
        record: user_records.key(RecordKind::Fields, outline.id),
        id: outline.id.to_string(),
        holders: holders(user_records, outline),
        links: outline.links.iter().map(link).collect(),
    }
}

/// Adds the edits that take the graph from a memory's `old` state to its `new` one.
pub fn add_edits(
    user_records: &UserRecords<'_>,
    old: Option<Outline<'_>>,
    new: Option<Outline<'_>>,
    edits: &mut GraphEdits,
) {
    if old != new {
        edits.put.extend(new.map(|new| node(user_records, new)));
        edits
            .removed
            .extend(old.filter(|_| new.is_none()).map(|old| user_records.key(RecordKind::Fields, old.id)));
        edits.released.extend(old.into_iter().flat_map(|old| holders(user_records, old)));
    }
}
