//! Connects the graph backend to Neo4j, over Bolt.

use std::collections::HashMap;
use std::time::Duration;

use memoryd_store::{Cell, Cells, Info, Outcome, Result};
use neo4rs::{BoltBytes, BoltList, BoltMap, BoltNode, BoltNull, BoltType, ConfigBuilder, Graph, Query, Row};

use super::structure::{GROUP_LABELS, node};
use super::{Database, GraphBackend, Step, WriteTransaction, create_head_statement, records_label, take};
use crate::remote::{CALL_TIMEOUT, Failure, MAINTENANCE_TIMEOUT, Remote, RemoteResult, with_causes};
use crate::server_url::{ServerUrl, percent_decode};

const FETCH_ROWS: usize = 2000;
/// Stores share labels and indexes, so the server may reject one store's commit because of another's.
const COMMIT_TRIES: usize = 8;
const TIME_PER_ROW: Duration = Duration::from_millis(10);
const NO_ROUTING: &str = "memoryd does not route, so name the leader in a bolt:// or bolt+s:// URL";
const CLUSTER_MEMBERS: &str = "CALL dbms.routing.getRoutingTable({}, $database) YIELD servers \
    UNWIND servers AS server UNWIND server.addresses AS address RETURN DISTINCT address";

impl From<neo4rs::Error> for Failure {
    fn from(error: neo4rs::Error) -> Self {
        match error {
            neo4rs::Error::Neo4j(reported) if reported.code().ends_with(".NotALeader") => {
                Self::Refused(format!("the server is not its cluster's leader; {NO_ROUTING}"))
            }
            neo4rs::Error::Neo4j(reported) => Self::Refused(reported.message().into()),
            other => Self::Broken(with_causes(&other)),
        }
    }
}

fn to_query(step: &Step) -> Query {
    let value = |cell: &Cell| match cell {
        Cell::Integer(number) => BoltType::from(*number),
        Cell::Text(text) => text.as_str().into(),
        Cell::Bytes(bytes) => BoltType::Bytes(BoltBytes::new(bytes.clone().into())),
        _ => BoltType::Null(BoltNull),
    };
    let row = |row: &Cells| {
        BoltType::Map(row.iter().map(|(name, cell)| (name.as_str().into(), value(cell))).collect())
    };
    let rows = BoltList { value: step.rows.iter().map(row).collect() };
    Query::new(format!("UNWIND $rows AS row {}", step.statement)).param("rows", BoltType::List(rows))
}

fn cells(entries: impl IntoIterator<Item = (String, BoltType)>) -> Cells {
    let mut cells: Cells = entries.into_iter().map(|(name, value)| (name, cell(value))).collect();
    cells.sort_by(|a, b| a.0.cmp(&b.0));
    cells
}

fn properties(map: BoltMap) -> Cells {
    cells(map.value.into_iter().map(|(name, value)| (name.value, value)))
}

fn cell(value: BoltType) -> Cell {
    let list = |list: BoltList| Cell::List(list.value.into_iter().map(cell).collect());
    match value {
        BoltType::Null(_) => Cell::Null,
        BoltType::Boolean(it) => Cell::Bool(it.value),
        BoltType::Integer(it) => Cell::Integer(it.value),
        BoltType::Float(it) => Cell::Float(it.value),
        BoltType::String(it) => Cell::Text(it.value),
        BoltType::Bytes(it) => Cell::Bytes(it.value.into()),
        BoltType::List(it) => list(it),
        BoltType::Map(it) => Cell::Map(properties(it)),
        BoltType::Node(BoltNode { labels, properties: all, .. }) => {
            node(&labels.value.first().map(ToString::to_string).unwrap_or_default(), properties(all))
        }
        BoltType::Relation(it) => node(&it.typ.value, properties(it.properties)),
        BoltType::UnboundedRelation(it) => node(&it.typ.value, properties(it.properties)),
        BoltType::Path(it) => {
            Cell::Map(vec![("nodes".into(), list(it.nodes)), ("edges".into(), list(it.rels))])
        }
        other => Cell::Text(format!("{other:?}")),
    }
}

fn row_cells(row: &Row) -> RemoteResult<Cells> {
    let row: HashMap<String, BoltType> =
        row.to_strict().map_err(|error| Failure::Refused(error.to_string()))?;
    Ok(cells(row))
}

async fn rows(graph: Graph, query: Query, limit: usize) -> RemoteResult<Vec<Cells>> {
    let mut stream = graph.execute_read(query).await?;
    let mut rows = Vec::new();
    while rows.len() < limit
        && let Some(row) = stream.next().await?
    {
        rows.push(row_cells(&row)?);
    }
    Ok(rows)
}

/// A `neo4j://` URL asks for routing, which makes a difference only in a cluster.
async fn refuse_cluster(graph: Graph, database: &str) -> RemoteResult<()> {
    let database = if database.is_empty() { BoltType::Null(BoltNull) } else { database.into() };
    match rows(graph, Query::from(CLUSTER_MEMBERS).param("database", database), 2).await {
        Ok(members) if members.len() > 1 => {
            Err(Failure::Refused(format!("the server is in a cluster; {NO_ROUTING}")))
        }
        // A server without that procedure has no cluster.
        Ok(_) | Err(Failure::Refused(_)) => Ok(()),
        Err(failure) => Err(failure),
    }
}

/// Unlike `Graph::run`, this reports a follower's refusal at once, and does not retry it for a minute.
async fn set_up(graph: Graph, statement: &str) -> RemoteResult<()> {
    let mut transaction = graph.start_txn().await?;
    transaction.run(statement).await?;
    Ok(transaction.commit().await.map(drop)?)
}

pub struct Neo4j {
    remote: Remote<Graph>,
    version: String,
}

pub fn open(address: &ServerUrl) -> Result<GraphBackend<Neo4j>> {
    let own = address.clone();
    let remote = Remote::new(address, move || {
        // The driver's routing is experimental, so it talks to the server that is named.
        let server = format!("{}://{}", own.scheme.replace("neo4j", "bolt"), own.hosts);
        let config = ConfigBuilder::new()
            .uri(server)
            .user(percent_decode(&own.user))
            .password(percent_decode(&own.password));
        let config = if own.path.is_empty() { config } else { config.db(percent_decode(&own.path)) };
        let unknown =
            own.options.first().map(|_| Failure::Refused("its URL takes no option but `store`".into()));
        async {
            unknown.map_or(Ok(()), Err)?;
            let graph = Graph::connect(config.fetch_size(FETCH_ROWS).build()?)?;
            Ok(graph.run("RETURN 1").await.map(|()| graph)?)
        }
    })?;
    if address.scheme.starts_with("neo4j") {
        remote
            .call(CALL_TIMEOUT, async |graph| refuse_cluster(graph, &percent_decode(&address.path)).await)?;
    }
    let records = records_label(&address.store);
    let labels = ["MemorydHead", &records, "Memory"].into_iter().chain(GROUP_LABELS.map(|(label, _)| label));
    let unique = |label| {
        format!("CREATE CONSTRAINT {label}_key IF NOT EXISTS FOR (n:{label}) REQUIRE n.key IS UNIQUE")
    };
    for statement in labels.map(unique).chain([create_head_statement(&address.store)]) {
        remote.call(MAINTENANCE_TIMEOUT, async |graph| set_up(graph, &statement).await)?;
    }
    let describe = "CALL dbms.components() YIELD versions RETURN versions[0] AS version";
    let mut server = remote.call(CALL_TIMEOUT, async |graph| rows(graph, describe.into(), 1).await)?;
    let version = match server.first_mut().map(|row| take(row, "version")) {
        Some(Cell::Text(version)) => version,
        _ => String::new(),
    };
    Ok(GraphBackend::new(Neo4j { remote, version }, &address.store))
}

impl Database for Neo4j {
    fn read(&self, step: Step) -> Result<Vec<Cells>> {
        // The only read without a `key` is the list of all keys, which is slow.
        let time = if step.statement.contains("row.key") { 2 * CALL_TIMEOUT } else { MAINTENANCE_TIMEOUT };
        self.remote.call(time, async |graph| rows(graph, to_query(&step), usize::MAX).await)
    }

    fn write(
        &self,
        WriteTransaction { lock, expected, steps, before_commit }: WriteTransaction<'_>,
    ) -> Result<Outcome> {
        let time =
            2 * CALL_TIMEOUT + TIME_PER_ROW * steps.iter().map(|step| step.rows.len() as u32).sum::<u32>();
        self.remote.commit(time, async |graph| {
            let mut tries = 0;
            loop {
                let mut transaction = graph.start_txn().await?;
                let mut locked = transaction.execute(to_query(&lock)).await?;
                let mut found = None;
                while let Some(row) = locked.next(transaction.handle()).await? {
                    found = Some(row_cells(&row)?);
                }
                if found.as_ref() != Some(&expected) {
                    transaction.rollback().await?;
                    let unknown_outcome = Failure::Broken("a commit that failed may have been stored".into());
                    return if tries == 0 { Ok(false) } else { Err(unknown_outcome) };
                }
                for step in &steps {
                    // A failed transaction holds its locks until its connection ends.
                    transaction.run(to_query(step)).await.inspect_err(|_| self.remote.disconnect())?;
                }
                before_commit();
                tries += 1;
                match transaction.commit().await {
                    Ok(_) => return Ok(true),
                    Err(neo4rs::Error::Neo4j(_)) if tries < COMMIT_TRIES => {}
                    Err(error) => return Err(Failure::Broken(with_causes(&error))),
                }
            }
        })
    }

    fn query(&self, cypher: &str, limit: usize, time: Duration) -> Result<Result<Vec<Cells>, String>> {
        let query = Query::from(cypher).extra("tx_timeout", time.as_millis() as i64);
        let answer = self.remote.attempt(time, async |graph| match rows(graph, query, limit).await {
            Err(Failure::Refused(problem)) => Ok(Err(problem)),
            rows => rows.map(Ok),
        });
        match answer {
            Err(Failure::TimedOut) => Ok(Err("it passed its time limit".into())),
            answer => answer.map_err(|failure| self.remote.unavailable(failure)),
        }
    }

    fn info(&self) -> Info {
        Info { url: Some(self.remote.url.clone()), ..Info::durable("neo4j", &self.version) }
    }
}
