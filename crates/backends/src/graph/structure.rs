//! The `Memory`, `Session` and `Agent` nodes, and the edges between them.

use std::collections::BTreeSet;

use memoryd_store::{Cell, Cells, GraphEdits, LinkType, MemoryGroup};

use super::database::{self, Step, row};

/// For sessions and for agents, the label of the node and the label of its edges to memories.
pub const GROUP_LABELS: [(&str, &str); 2] = [("Session", "HAS_MEMORY"), ("Agent", "CREATED")];
pub const LINKS: [&str; 4] = ["CHILD_OF", "SUPERSEDES", "DETECTED_IN", "LINK"];

fn key(bytes: &[u8]) -> Cell {
    Cell::Text(hex::encode(bytes))
}

/// Returns the holder's position in [`GROUP_LABELS`], and its key.
fn holder_parts(holder: &MemoryGroup) -> (usize, Cell) {
    match holder {
        MemoryGroup::Session(name) => (0, key(name)),
        MemoryGroup::Agent(name) => (1, key(name)),
    }
}

/// Returns the link's position in [`LINKS`], and its `type` property.
fn link_parts(link: &LinkType) -> (usize, Cell) {
    let position = match link {
        LinkType::ChildOf => 0,
        LinkType::Supersedes => 1,
        LinkType::DetectedIn => 2,
        LinkType::Other(name) => return (3, key(name)),
    };
    (position, Cell::Text(LINKS[position].to_lowercase()))
}

/// Converts a node or an edge from a query's result into a cell.
pub fn node(label: &str, mut properties: Cells) -> Cell {
    let record = properties.iter().find_map(|(name, cell)| match cell {
        Cell::Text(key) if name == "key" && label == "Memory" => hex::decode(key).ok(),
        _ => None,
    });
    properties.retain(|(_, cell)| *cell != Cell::Null);
    properties.insert(0, ("label".into(), Cell::Text(label.into())));
    record.map_or(Cell::Map(properties), |record| Cell::Memory(record.into()))
}

pub fn steps(store: &str, edits: &GraphEdits, has_node: impl Fn(&[u8]) -> bool) -> Vec<Step> {
    let mut all = Vec::new();
    let mut add_steps = |statement: &str, rows: Vec<Cells>| all.extend(database::steps(statement, rows));
    let memory = "MATCH (m:Memory {key: row.key})";

    let removed = edits.removed.iter().filter(|record| has_node(record));
    add_steps(
        &format!("{memory} DETACH DELETE m"),
        removed.map(|record| row([("key", key(record))])).collect(),
    );
    let (old, new): (Vec<_>, Vec<_>) = edits.put.iter().partition(|node| has_node(&node.record));
    let old: Vec<_> = old.iter().map(|node| row([("key", key(&node.record))])).collect();
    add_steps(&format!("{memory}-[e]->(:Memory) DELETE e"), old.clone());
    add_steps(
        &format!("CREATE (:Memory {{key: row.key, id: row.id, store: '{store}'}})"),
        new.iter()
            .map(|node| row([("key", key(&node.record)), ("id", Cell::Text(node.id.clone()))]))
            .collect(),
    );

    let holders: BTreeSet<_> = edits.put.iter().flat_map(|node| &node.holders).collect();
    let released: BTreeSet<_> = edits.released.iter().filter(|holder| !holders.contains(holder)).collect();
    for (position, (label, edge)) in GROUP_LABELS.into_iter().enumerate() {
        let key_of =
            |holder: &MemoryGroup| Some(holder_parts(holder)).filter(|it| it.0 == position).map(|it| it.1);
        let rows = |holders: &BTreeSet<&MemoryGroup>| {
            holders.iter().filter_map(|it| Some(row([("holder", key_of(it)?)]))).collect()
        };
        let edges = edits.put.iter().filter_map(|node| {
            Some(row([("holder", node.holders.iter().find_map(key_of)?), ("key", key(&node.record))]))
        });
        let holder = format!("(h:{label} {{key: row.holder}})");
        add_steps(&format!("{memory}<-[e:{edge}]-(:{label}) DELETE e"), old.clone());
        add_steps(&format!("MERGE {holder} ON CREATE SET h.store = '{store}'"), rows(&holders));
        add_steps(&format!("MATCH {holder} {memory} CREATE (h)-[:{edge}]->(m)"), edges.collect());
        add_steps(
            &format!("MATCH {holder} WHERE NOT EXISTS {{ MATCH (h)-[:{edge}]->(:Memory) }} DELETE h"),
            rows(&released),
        );
    }

    for (position, label) in LINKS.into_iter().enumerate() {
        let links = edits.put.iter().flat_map(|node| node.links.iter().map(move |link| (node, link)));
        let rows = links.filter_map(|(node, (link, target))| {
            let (_, kind) = Some(link_parts(link)).filter(|it| it.0 == position)?;
            Some(row([("key", key(&node.record)), ("target", key(target)), ("kind", kind)]))
        });
        let target = "MATCH (t:Memory {key: row.target})";
        add_steps(
            &format!("{memory} {target} CREATE (m)-[:{label} {{type: row.kind}}]->(t)"),
            rows.collect(),
        );
    }
    all
}
