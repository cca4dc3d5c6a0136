//! Latency with 100,000 memories, beside SQLite: `cargo bench --bench latency -- WORDNET_FOLDER`.
//!
//! The memories are WordNet's definitions, embedded by the daemon, and the queries its example sentences.
//! SQLite runs in this process, unencrypted, with FTS5 and a sync for each commit.

mod support;

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use memoryd_client::Client;
use memoryd_protocol::{Address, Batch, Delete, Get, Meta, Mode, Packed, Put, Recall, Selection, Step};
use rusqlite::Connection;
use serde_json::json;

use crate::support::{Daemon, resident_mb, wordnet};

const MEMORIES: usize = 100_000;
const ROUNDS: usize = 1000;
/// Queries that are also asked with `exact`, which reads every vector.
const EXACT_ROUNDS: usize = 50;

fn put(number: usize, text: &str) -> Result<Put> {
    let mut put = Put::text(text);
    put.fields.place.key = Some(number.to_string().into());
    put.fields.content.meta = Some(Meta::new(&json!({"shard": number % 100}))?);
    Ok(put)
}

async fn load(client: &Client, texts: &[String]) -> Result<()> {
    let puts = texts.iter().enumerate().map(|(number, text)| put(number, text).map(Step::Put));
    for ops in puts.collect::<Result<Vec<_>>>()?.chunks(1000) {
        client.batch(&Batch { ops: ops.to_vec(), request_key: None }).await?;
    }
    Ok(())
}

fn load_sqlite(folder: &Path, texts: &[String]) -> Result<Connection> {
    let db = Connection::open(folder.join("peer.sqlite"))?;
    db.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")?;
    db.execute_batch("CREATE VIRTUAL TABLE memories USING fts5(text, tokenize = porter); BEGIN")?;
    for row in texts.iter().enumerate() {
        db.prepare_cached("INSERT INTO memories (rowid, text) VALUES (?, ?)")?.execute(row)?;
    }
    db.execute_batch("INSERT INTO memories (memories) VALUES ('optimize'); COMMIT")?;
    Ok(db)
}

fn query_sqlite(db: &Connection, sql: &str, parameters: impl rusqlite::Params) -> Result<()> {
    let mut statement = db.prepare_cached(sql)?;
    statement.query_map(parameters, |row| row.get::<_, String>(0))?.try_for_each(|text| text.map(drop))?;
    Ok(())
}

/// The median and the 99th percentile, in milliseconds.
async fn measure(mut round: impl AsyncFnMut(usize) -> Result<()>) -> Result<[f64; 2]> {
    let mut times = Vec::new();
    for number in 0..ROUNDS {
        let started = Instant::now();
        round(number).await?;
        times.push(started.elapsed());
    }
    times.sort();
    Ok([times[ROUNDS / 2], times[ROUNDS * 99 / 100]].map(|time: Duration| time.as_secs_f64() * 1000.0))
}

fn row(work: &str, ours: [f64; 2], peer: [f64; 2]) -> [String; 6] {
    let ms = |time: f64| format!("{time:.3}");
    [work.into(), ms(ours[0]), ms(ours[1]), ms(peer[0]), ms(peer[1]), format!("{:.2}", ours[0] / peer[0])]
}

async fn compare(
    client: &Client,
    db: &Connection,
    texts: &[String],
    queries: &[String],
) -> Result<Vec<[String; 6]>> {
    // A stride that is coprime with the count visits memories all over the store, each once.
    let scattered = |round: usize| round * 7919 % MEMORIES;
    let address = |round| Address::key(scattered(round).to_string());
    let mut rows = Vec::new();

    let ours = measure(async |round| {
        ensure!(client.get(&Get { address: address(round), with_vector: None }).await?.memory.is_some());
        Ok(())
    });
    let peer = measure(async |round| {
        query_sqlite(db, "SELECT text FROM memories WHERE rowid = ?", [scattered(round)])
    });
    rows.push(row("get", ours.await?, peer.await?));

    let search = measure(async |round| {
        let words = queries[round].split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        let any_word = words.map(|word| format!("\"{word}\"")).collect::<Vec<_>>().join(" OR ");
        query_sqlite(
            db,
            "SELECT text FROM memories WHERE memories MATCH ? ORDER BY rank LIMIT 10",
            [any_word],
        )
    });
    let search = search.await?;
    let one_shard =
        Selection { r#where: Some(Packed::new(&json!({"meta.shard": 7}))?), ..Selection::default() };
    for (work, mode, selection) in [
        ("recall, keyword", Mode::Keyword, Selection::default()),
        ("recall, semantic", Mode::Semantic, Selection::default()),
        ("recall, hybrid", Mode::Hybrid, Selection::default()),
        ("recall, hybrid, 1% by meta", Mode::Hybrid, one_shard),
    ] {
        let ask = |round: usize| Recall { selection: selection.clone(), ..top_ten(&queries[round], mode) };
        rows.push(row(
            work,
            measure(async |round| Ok(client.recall(&ask(round)).await.map(drop)?)).await?,
            search,
        ));
    }

    let fresh = |round: usize| (MEMORIES + round, &texts[MEMORIES + round]);
    let peer = measure(async |round| {
        query_sqlite(db, "INSERT INTO memories (rowid, text) VALUES (?, ?)", fresh(round))
    });
    let peer = peer.await?;
    let ours =
        measure(async |round| Ok(client.put(&put(fresh(round).0, fresh(round).1)?).await.map(drop)?));
    rows.push(row("put", ours.await?, peer));
    support::wait_for_embedding(client).await?;

    let ours = measure(async |round| {
        ensure!(client.delete(&Delete { address: address(round), ..Delete::default() }).await?.deleted == 1);
        Ok(())
    });
    let peer =
        measure(async |round| query_sqlite(db, "DELETE FROM memories WHERE rowid = ?", [scattered(round)]));
    rows.push(row("delete", ours.await?, peer.await?));
    Ok(rows)
}

fn top_ten(query: &str, mode: Mode) -> Recall {
    Recall { limit: Some(10), mode: Some(mode), ..Recall::query(query) }
}

/// The share of the exact top ten that the search by short codes finds.
async fn agreement_with_exact(client: &Client, queries: &[String]) -> Result<f64> {
    let mut shared = 0;
    for query in &queries[..EXACT_ROUNDS] {
        let quick = client.recall(&top_ten(query, Mode::Semantic)).await?.hits;
        let exact =
            client.recall(&Recall { exact: Some(true), ..top_ten(query, Mode::Semantic) }).await?.hits;
        shared += exact.iter().filter(|best| quick.iter().any(|hit| hit.memory.id == best.memory.id)).count();
    }
    Ok(shared as f64 / (10 * EXACT_ROUNDS) as f64)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let (texts, queries) =
        wordnet::read(&support::folder_argument("cargo bench --bench latency -- WORDNET_FOLDER")?)?;
    let daemon = Daemon::start()?;
    let client = daemon.connect().await?;
    println!("empty daemon: {} MB resident", resident_mb(&client).await?);

    let started = Instant::now();
    load(&client, &texts[..MEMORIES]).await?;
    println!("{MEMORIES} memories stored in {:.1?}", started.elapsed());
    let busy =
        measure(async |round| Ok(client.recall(&top_ten(&queries[round], Mode::Hybrid)).await.map(drop)?))
            .await?;
    println!(
        "hybrid recall while they are embedded: median {:.1} ms, 99th percentile {:.1} ms",
        busy[0], busy[1]
    );
    support::wait_for_embedding(&client).await?;
    println!("embedded after {:.0?}", started.elapsed());

    let db = load_sqlite(daemon.folder(), &texts[..MEMORIES])?;
    let rows = compare(&client, &db, &texts, &queries).await?;
    support::print_table(
        ["Work", "Median ms", "99th ms", "SQLite median", "SQLite 99th", "Ratio of medians"],
        rows,
    );
    println!("loaded daemon: {} MB resident", resident_mb(&client).await?);
    println!(
        "share of the exact top ten that was found: {:.3}",
        agreement_with_exact(&client, &queries).await?
    );

    daemon.run(&["stop"])?;
    let started = Instant::now();
    daemon.run(&["recall", &queries[0]])?;
    println!(
        "start to first recall: {:.2?}, then {} MB resident",
        started.elapsed(),
        resident_mb(&daemon.connect().await?).await?
    );
    Ok(())
}
