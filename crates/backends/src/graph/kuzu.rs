//! Kùzu, an embedded graph database, in its maintained fork Ladybug.

use std::path::{Path, PathBuf};
use std::time::Duration;

use lbug::{Connection, LogicalType, NodeVal, QueryResult, RelVal, SystemConfig, Value};
use memoryd_store::{Cell, Cells, Error, Info, Outcome, Result};

use super::database::{Database, Step, WriteTransaction};
use super::structure::{GROUP_LABELS, LINKS, node};
use super::{GraphBackend, create_head_statement, records_label};
use crate::disk;

// The size of a row group is set when the library is built, and is part of its file format.
const _: &str = env!("LBUG_LIBRARY_DIR", "build the kuzu feature with scripts/kuzu");

const STORE: &str = "default";
/// By default the buffer pool would take most of the machine's RAM. A checkpoint needs several times the size
/// of a row group, which is up to 256 MiB.
const BUFFER_BYTES: u64 = 2 << 30;
/// Kùzu keeps each version of a changed row until a checkpoint, and those versions slow every commit.
const LOG_BYTES: i64 = 512 << 10;
/// By default Kùzu would reserve 8 TB of address space.
const MAX_DATABASE_BYTES: u64 = 1 << 40;
/// Kùzu uses its index for a single key, but scans the table for a list of keys. A step with up to this many
/// rows therefore runs one row at a time.
const ROWS_BY_INDEX: usize = 256;

fn from_kuzu(error: lbug::Error) -> Error {
    Error::Unavailable(format!("Kùzu: {error}"))
}

fn value(cell: &Cell) -> Value {
    match cell {
        Cell::Integer(number) => Value::Int64(*number),
        Cell::Text(text) => Value::String(text.clone()),
        Cell::Bytes(bytes) => Value::Blob(bytes.clone()),
        _ => Value::Null(LogicalType::Any),
    }
}

fn cells(entries: &[(String, Value)]) -> Cells {
    entries.iter().map(|(name, value)| (name.clone(), cell(value.clone()))).collect()
}

fn cell(value: Value) -> Cell {
    let of_node = |it: &NodeVal| node(it.get_label_name(), cells(it.get_properties()));
    let of_edge = |it: &RelVal| node(it.get_label_name(), cells(it.get_properties()));
    match value {
        Value::Null(_) => Cell::Null,
        Value::Bool(it) => Cell::Bool(it),
        Value::Int64(it) => Cell::Integer(it),
        Value::Int32(it) => Cell::Integer(it.into()),
        Value::Int128(it) => it.try_into().map_or(Cell::Float(it as f64), Cell::Integer),
        Value::Double(it) => Cell::Float(it),
        Value::String(it) => Cell::Text(it),
        Value::Blob(it) => Cell::Bytes(it),
        Value::List(_, items) | Value::Array(_, items) => Cell::List(items.into_iter().map(cell).collect()),
        Value::Struct(entries) => Cell::Map(cells(&entries)),
        Value::Node(it) => of_node(&it),
        Value::Rel(it) => of_edge(&it),
        Value::RecursiveRel { nodes, rels } => Cell::Map(vec![
            ("nodes".into(), Cell::List(nodes.iter().map(of_node).collect())),
            ("edges".into(), Cell::List(rels.iter().map(of_edge).collect())),
        ]),
        other => Cell::Text(other.to_string()),
    }
}

fn rows(result: QueryResult<'_>) -> impl Iterator<Item = Cells> {
    let names = result.get_column_names();
    result.map(move |row| names.iter().cloned().zip(row.into_iter().map(cell)).collect())
}

fn run(
    connection: &Connection<'_>,
    Step { statement, rows: given }: &Step,
) -> Result<Vec<Cells>, lbug::Error> {
    if given.len() > ROWS_BY_INDEX {
        let entries = |row: &Cells| row.iter().map(|(name, cell)| (name.clone(), value(cell))).collect();
        let all: Vec<_> = given.iter().map(|row| Value::Struct(entries(row))).collect();
        let mut prepared = connection.prepare(&format!("UNWIND $rows AS row {statement}"))?;
        let all = Value::List((&all[0]).into(), all);
        return Ok(rows(connection.execute(&mut prepared, vec![("rows", all)])?).collect());
    }
    let mut prepared = connection.prepare(&statement.replace("row.", "$"))?;
    let mut found = Vec::new();
    for row in given {
        let used = row.iter().filter(|(name, _)| statement.contains(&format!("row.{name}")));
        let parameters = used.map(|(name, cell)| (name.as_str(), value(cell))).collect();
        found.extend(rows(connection.execute(&mut prepared, parameters)?));
    }
    Ok(found)
}

pub struct Kuzu {
    database: lbug::Database,
    folder: PathBuf,
}

pub fn open(folder: PathBuf) -> Result<GraphBackend<Kuzu>> {
    disk::create_folder(&folder)?;
    let config = SystemConfig::default()
        .buffer_pool_size(BUFFER_BYTES)
        .checkpoint_threshold(LOG_BYTES)
        .max_db_size(MAX_DATABASE_BYTES)
        .max_num_threads(2);
    // A crash can tear the last entry of Kùzu's log. That entry was never acknowledged, so it can be dropped.
    let database = lbug::Database::new(folder.join("store.db"), config.throw_on_wal_replay_failure(false));
    let kuzu = Kuzu { database: database.map_err(from_kuzu)?, folder };

    let nodes = |label: &str, more: &str| {
        format!("CREATE NODE TABLE IF NOT EXISTS {label} (key STRING PRIMARY KEY, {more})")
    };
    let edges =
        |label, from, more| format!("CREATE REL TABLE IF NOT EXISTS {label} (FROM {from} TO Memory{more})");
    let mut schema = vec![
        nodes("MemorydHead", "head STRING, writes INT64"),
        nodes(&records_label(STORE), "piece BLOB, total INT64"),
        nodes("Memory", "id STRING, store STRING"),
    ];
    schema.extend(
        GROUP_LABELS
            .into_iter()
            .flat_map(|(label, edge)| [nodes(label, "store STRING"), edges(edge, label, "")]),
    );
    schema.extend(
        LINKS
            .map(|label| edges(label, "Memory", ", type STRING"))
            .into_iter()
            .chain([create_head_statement(STORE)]),
    );
    schema.iter().try_for_each(|statement| kuzu.connect()?.query(statement).map(drop).map_err(from_kuzu))?;
    disk::sync(&kuzu.folder).and_then(|()| disk::sync(&kuzu.folder.join("..")))?;
    Ok(GraphBackend::new(kuzu, STORE))
}

impl Kuzu {
    /// Dropping the connection rolls back its open transaction.
    fn connect(&self) -> Result<Connection<'_>> {
        Connection::new(&self.database).map_err(from_kuzu)
    }
}

impl Database for Kuzu {
    fn read(&self, step: Step) -> Result<Vec<Cells>> {
        run(&self.connect()?, &step).map_err(from_kuzu)
    }

    fn write(
        &self,
        WriteTransaction { lock, expected, steps, before_commit }: WriteTransaction<'_>,
    ) -> Result<Outcome> {
        let connection = self.connect()?;
        connection.query("BEGIN TRANSACTION").map_err(from_kuzu)?;
        if run(&connection, &lock).map_err(from_kuzu)? != [expected] {
            return Ok(Outcome::Conflict);
        }
        steps.iter().try_for_each(|step| run(&connection, step).map(drop)).map_err(from_kuzu)?;
        before_commit();
        let committed = connection.query("COMMIT").map(drop);
        Ok(committed
            .inspect_err(|error| tracing::error!(%error, "a commit failed part-way"))
            .map_or(Outcome::Unknown, |()| Outcome::Committed))
    }

    fn query(&self, cypher: &str, limit: usize, time: Duration) -> Result<Result<Vec<Cells>, String>> {
        let connection = self.connect()?;
        connection.query("BEGIN TRANSACTION READ ONLY").map_err(from_kuzu)?;
        connection.set_query_timeout(time.as_millis() as u64);
        let found = connection.query(cypher).map(|result| rows(result).take(limit).collect());
        Ok(found.map_err(|error| match error.to_string() {
            message if message.ends_with("Interrupted.") => "it passed its time limit".into(),
            message => message,
        }))
    }

    fn folder(&self) -> Option<&Path> {
        Some(&self.folder)
    }

    fn reclaim(&self) -> Result<()> {
        self.connect()?.query("CHECKPOINT").map(drop).map_err(from_kuzu)
    }

    fn info(&self) -> Info {
        Info::durable("kuzu", lbug::VERSION)
    }
}
