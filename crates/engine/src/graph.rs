//! What a graph backend is told of the memories, and `cypher`, which asks it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use memoryd_index::{Row, Table};
use memoryd_protocol::{
    Code, Cypher, DETECTED_IN, Edge, Error, Id, Memory, Name, Packed, Result, Rows, SUPERSEDES, UserId,
    limits,
};
use memoryd_store::{Bytes, Cell, GraphEdits, Holder, LinkType, Node};
use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::Engine;
use crate::failure::{blocking, from_store};
use crate::read::Shape;
use crate::transaction::Staged;
use crate::vault::{self, Shelf, Vault};

const CHILD_OF: &str = "child_of";
const DEFAULT_ROWS: u64 = 100;
const DEFAULT_MS: u64 = 10_000;
/// What the rows of a reply may add up to.
const REPLY_BYTES: usize = limits::FRAME_BYTES / 2;

/// All of a memory that the graph has.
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

impl Vault<'_> {
    fn opaque(&self, kind: &str, name: &str) -> [u8; 16] {
        self.keys.hash(format!("{kind}\0{name}").as_bytes())
    }

    fn holders(&self, Outline { session, agent, .. }: Outline<'_>) -> Vec<Holder> {
        let session = session.iter().map(|name| Holder::Session(self.opaque("session", name)));
        session.chain(agent.iter().map(|name| Holder::Agent(self.opaque("agent", name)))).collect()
    }

    pub fn node(&self, outline: Outline<'_>) -> Node {
        let link = |Edge { r#type, to }: &Edge| {
            let link = match &**r#type {
                CHILD_OF => LinkType::ChildOf,
                SUPERSEDES => LinkType::Supersedes,
                DETECTED_IN => LinkType::DetectedIn,
                other => LinkType::Other(self.opaque("link", other)),
            };
            (link, self.key(Shelf::Fields, *to))
        };
        let (record, links) = (self.key(Shelf::Fields, outline.id), outline.links.iter().map(link).collect());
        Node { record, id: outline.id.to_string(), holders: self.holders(outline), links }
    }

    /// Adds what it takes to get from a memory as it was to the memory as it is.
    pub fn edit_graph(&self, old: Option<Outline<'_>>, new: Option<Outline<'_>>, edits: &mut GraphEdits) {
        if old != new {
            edits.put.extend(new.map(|new| self.node(new)));
            edits.removed.extend(old.filter(|_| new.is_none()).map(|old| self.key(Shelf::Fields, old.id)));
            edits.released.extend(old.into_iter().flat_map(|old| self.holders(old)));
        }
    }
}

/// `before` is the user's index.
pub fn add_edits(vault: &Vault<'_>, staged: &Staged, before: &Table, edits: &mut GraphEdits) {
    let outline = |table, id| Table::by_id(table, id).map(Outline::from);
    let mut waiting = BTreeSet::new();
    for &id in staged.latest.keys() {
        let (old, new) = (outline(before, id), outline(&staged.rows, id));
        vault.edit_graph(old, new, edits);
        // An import can bring a link before its target.
        if old.is_none() && new.is_some() {
            waiting.extend(
                before.linking_to(id).filter(|row| vault.store.tiers.contains(&row.tier)).map(|row| row.id),
            );
        }
    }
    let is_unedited =
        |id: &Id| !staged.latest.contains_key(id) || outline(before, *id) == outline(&staged.rows, *id);
    edits.put.extend(
        waiting.into_iter().filter(is_unedited).filter_map(|id| Some(vault.node(outline(before, id)?))),
    );
}

type Opened = HashMap<Bytes, (UserId, Memory)>;

/// A cell, with the memories in the place of their nodes.
struct Shown<'a>(&'a Cell, &'a Opened);

impl Serialize for Shown<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(cell, opened) = self;
        match cell {
            Cell::Null => serializer.serialize_none(),
            Cell::Bool(it) => it.serialize(serializer),
            Cell::Integer(it) => it.serialize(serializer),
            Cell::Float(it) => it.serialize(serializer),
            Cell::Text(it) => it.serialize(serializer),
            Cell::Bytes(it) => serializer.serialize_bytes(it),
            Cell::List(cells) => serializer.collect_seq(cells.iter().map(|cell| Shown(cell, opened))),
            Cell::Map(cells) => {
                serializer.collect_map(cells.iter().map(|(name, cell)| (name, Shown(cell, opened))))
            }
            Cell::Memory(record) => {
                let (found, mut node) = (opened.get(record), serializer.serialize_map(Some(3))?);
                node.serialize_entry("label", "Memory")?;
                node.serialize_entry("user", &found.map(|(user, _)| user))?;
                node.serialize_entry("memory", &found.map(|(_, memory)| memory))?;
                node.end()
            }
        }
    }
}

fn gather(cell: &Cell, records: &mut Vec<Bytes>) {
    match cell {
        Cell::Memory(record) => records.push(record.clone()),
        Cell::List(cells) => cells.iter().for_each(|cell| gather(cell, records)),
        Cell::Map(cells) => cells.iter().for_each(|(_, cell)| gather(cell, records)),
        _ => {}
    }
}

impl Engine {
    pub async fn cypher(&self, Cypher { query, tier, limit, timeout_ms }: Cypher) -> Result<Rows> {
        let (core, limit) = (Arc::clone(&self.core), limit.unwrap_or(DEFAULT_ROWS) as usize);
        let ask = blocking(move || {
            let mut chosen =
                core.stores.iter().filter(|store| tier.is_none_or(|tier| store.tiers.contains(&tier)));
            let Some((store, graph)) = chosen.find_map(|store| Some((store, store.backend.graph()?))) else {
                let problem = "`cypher` takes the kuzu or the neo4j backend; `related` follows links on any";
                return Err(Error::new(Code::Unsupported, problem));
            };
            let time = Duration::from_millis(timeout_ms.unwrap_or(DEFAULT_MS));
            let rows = graph.query(&query, limit + 1, time).map_err(from_store)?;
            let rows = rows.map_err(|problem| Error::invalid(format!("`query` failed: {problem}")))?;
            let (keyring, users) = (store.keyring(), store.users_with(|_| true));
            let users: HashMap<_, _> =
                users.into_iter().map(|user| (keyring.prefix(user.as_str()), user)).collect();
            Ok((rows.into_iter().map(Cell::Map).collect::<Vec<_>>(), users))
        });
        let ((found, users), mut rows, mut bytes) = (ask.await?, Vec::new(), 0);
        let count = found.len();
        for row in found.into_iter().take(limit) {
            let (mut records, mut opened, mut opened_bytes) = (Vec::new(), Opened::default(), 0);
            gather(&row, &mut records);
            for record in records {
                // A node may be of another store in the same database.
                let Some((user, id)) =
                    vault::parse_key(&record).and_then(|(it, _, id)| Some((users.get(it)?, id)))
                else {
                    continue;
                };
                let Some(memory) = self.open_visible(user, id).await? else { continue };
                opened_bytes += memory.wire_size();
                if opened_bytes > limits::MEMORY_BYTES {
                    return Err(Error::too_large(
                        "a row's memories pass the limit of one value; return fewer in each",
                    ));
                }
                opened.insert(record, (user.clone(), memory));
            }
            let row = blocking(move || Packed::new(&Shown(&row, &opened))).await?;
            bytes += row.size();
            if bytes > REPLY_BYTES {
                break;
            }
            rows.push(row);
        }
        Ok(Rows { truncated: rows.len() < count, rows })
    }

    async fn open_visible(&self, user: &UserId, id: Id) -> Result<Option<Memory>> {
        self.read(&self.user(user).await?, move |reader| {
            let now = reader.core.clock.now();
            let find = || {
                reader
                    .user
                    .index
                    .read()
                    .table()
                    .by_id(id)
                    .filter(|row| row.is_visible(now))
                    .map(Row::version_ref)
            };
            reader.consistently(|| find().map(|pick| reader.open(pick, Shape::LIGHT)).transpose())
        })
        .await
    }
}
