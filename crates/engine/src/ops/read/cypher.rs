//! `cypher`: queries a graph backend, and replaces the nodes in its answer with the memories themselves.

use std::time::Duration;

use foldhash::HashMap;
use memoryd_db::{Db, Projection, blocking};
use memoryd_protocol::{Code, Cypher, Error, Id, Memory, Packed, Result, Rows, UserId, limits};
use memoryd_records::{from_store, parse_key};
use memoryd_store::{Bytes, Cell};
use serde::ser::{Serialize, SerializeMap, Serializer};

const DEFAULT_ROWS: u64 = 100;
const DEFAULT_MS: u64 = 10_000;
/// The most bytes that the rows of a reply may add up to.
const REPLY_BYTES: usize = limits::FRAME_BYTES / 2;

type Opened = HashMap<Bytes, (UserId, Memory)>;

/// Serialises a cell with its memory nodes replaced by the memories.
struct ResolvedCell<'a>(&'a Cell, &'a Opened);

impl Serialize for ResolvedCell<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(cell, opened) = self;
        match cell {
            Cell::Null => serializer.serialize_none(),
            Cell::Bool(it) => it.serialize(serializer),
            Cell::Integer(it) => it.serialize(serializer),
            Cell::Float(it) => it.serialize(serializer),
            Cell::Text(it) => it.serialize(serializer),
            Cell::Bytes(it) => serializer.serialize_bytes(it),
            Cell::List(cells) => serializer.collect_seq(cells.iter().map(|cell| ResolvedCell(cell, opened))),
            Cell::Map(cells) => {
                serializer.collect_map(cells.iter().map(|(name, cell)| (name, ResolvedCell(cell, opened))))
            }
            Cell::Memory(record) => {
                let found = opened.get(record);
                let mut node = serializer.serialize_map(Some(3))?;
                node.serialize_entry("label", "Memory")?;
                node.serialize_entry("user", &found.map(|(user, _)| user))?;
                node.serialize_entry("memory", &found.map(|(_, memory)| memory))?;
                node.end()
            }
        }
    }
}

fn collect_memory_keys(cell: &Cell, records: &mut Vec<Bytes>) {
    match cell {
        Cell::Memory(record) => records.push(record.clone()),
        Cell::List(cells) => cells.iter().for_each(|cell| collect_memory_keys(cell, records)),
        Cell::Map(cells) => cells.iter().for_each(|(_, cell)| collect_memory_keys(cell, records)),
        _ => {}
    }
}

pub async fn cypher(db: &Db, Cypher { query, tier, limit, timeout_ms }: Cypher) -> Result<Rows> {
    let limit = limit.unwrap_or(DEFAULT_ROWS) as usize;
    let ask = db.blocking(move |db| {
        let mut chosen = db.stores().iter().filter(|store| tier.is_none_or(|tier| store.holds(tier)));
        let Some((store, graph)) = chosen.find_map(|store| Some((store, store.backend.graph()?))) else {
            let problem =
                "`cypher` needs the kuzu or the neo4j backend; `related` follows links on any backend";
            return Err(Error::new(Code::Unsupported, problem));
        };
        let time = Duration::from_millis(timeout_ms.unwrap_or(DEFAULT_MS));
        let rows = graph.query(&query, limit + 1, time).map_err(from_store)?;
        let rows = rows.map_err(|problem| Error::invalid(format!("`query` failed: {problem}")))?;
        let keyring = store.keyring();
        let users = store.users_with(|_| true);
        let users: HashMap<_, _> =
            users.into_iter().map(|user| (keyring.prefix(user.as_str()), user)).collect();
        Ok((rows.into_iter().map(Cell::Map).collect::<Vec<_>>(), users))
    });
    let (found, users) = ask.await?;
    let mut rows = Vec::new();
    let mut bytes = 0;
    let count = found.len();
    for row in found.into_iter().take(limit) {
        let mut records = Vec::new();
        let mut opened = Opened::default();
        let mut opened_bytes = 0;
        collect_memory_keys(&row, &mut records);
        for record in records {
            // A node may belong to another store in the same database.
            let Some((user, id)) = parse_key(&record).and_then(|(it, _, id)| Some((users.get(it)?, id)))
            else {
                continue;
            };
            let Some(memory) = open_visible(db, user, id).await? else { continue };
            opened_bytes += memory.wire_size();
            if opened_bytes > limits::MEMORY_BYTES {
                return Err(Error::too_large(
                    "a row's memories exceed the limit of one value; return fewer in each",
                ));
            }
            opened.insert(record, (user.clone(), memory));
        }
        let row = blocking(move || Packed::new(&ResolvedCell(&row, &opened))).await?;
        bytes += row.size();
        if bytes > REPLY_BYTES {
            break;
        }
        rows.push(row);
    }
    Ok(Rows { truncated: rows.len() < count, rows })
}

async fn open_visible(db: &Db, user: &UserId, id: Id) -> Result<Option<Memory>> {
    db.read(&db.user(user).await?, move |reader| {
        let now = reader.now();
        let find = || {
            reader.index().table().by_id(id).filter(|row| row.is_visible(now)).map(|row| row.version_ref())
        };
        reader.consistently(|| {
            find().map(|version_ref| reader.open(version_ref, Projection::LIGHT)).transpose()
        })
    })
    .await
}
