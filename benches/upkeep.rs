//! Checks that a daemon stays small and fast: `cargo bench --bench upkeep -- WORDNET_FOLDER [PART]`.
//!
//! The parts are `year`, `churn`, `limit` and `tasks`. To save hours of embedding, the memories come with
//! generated 384-dimension vectors, which take as much space as the model's.

mod support;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use memoryd_client::Client;
use memoryd_protocol::{
    Address, Batch, Context, Count, EndSession, Get, Info, Maintain, Name, Put, Recall, Step, Tier, Vector,
    Verify,
};
use rand::{RngExt, SeedableRng};

use crate::support::{Daemon, print_table, resident_mb, wordnet};

const START: i64 = 1_893_456_000_000;
const DAY: i64 = 86_400_000;
const MODEL: &str = "generated";

fn vector(seed: usize) -> Result<Vector> {
    let mut random = rand::rngs::StdRng::seed_from_u64(seed as u64);
    Ok(Vector::from_f32(&std::array::from_fn::<_, 384, _>(|_| random.random_range(-1.0..1.0)))?)
}

fn memory(texts: &[String], number: usize) -> Result<Put> {
    let mut put = Put::text(&texts[number % texts.len()]);
    put.fields.content.vector = Some(vector(number)?);
    put.fields.content.model = Some(MODEL.into());
    Ok(put)
}

fn keyed(mut put: Put, key: usize) -> Put {
    put.fields.place.key = Some(key.to_string().into());
    put
}

async fn store(client: &Client, puts: impl Iterator<Item = Result<Put>>) -> Result<()> {
    for ops in puts.map(|put| put.map(Step::Put)).collect::<Result<Vec<_>>>()?.chunks(1000) {
        client.batch(&Batch { ops: ops.to_vec(), request_key: None }).await?;
    }
    Ok(())
}

async fn sizes(daemon: &Daemon, client: &Client, label: usize) -> Result<[String; 4]> {
    let live = client.count(&Count::default()).await?.count;
    Ok([label as u64, live, daemon.disk_mb()?, resident_mb(client).await?].map(|figure| figure.to_string()))
}

/// Simulates twenty sessions a day. Each has a context request, 20 turns, 2 working memories and a discovery,
/// and every fourth stores a user memory.
async fn year(texts: &[String]) -> Result<()> {
    let daemon =
        Daemon::start_with("[retention]\nsession = \"7d\"\ndiscovery = \"365d\"\nuser = \"730d\"", START)?;
    let client = daemon.connect().await?;
    let mut numbers = 0..;
    let mut rows = Vec::new();
    for day in 1..=400 {
        daemon.set_clock(START + day as i64 * DAY)?;
        for count in 0..20 {
            let session = Name::from(format!("{day}.{count}"));
            let tiers =
                [[Tier::Session; 20].as_slice(), &[Tier::Working, Tier::Working, Tier::Discovery]].concat();
            let puts = tiers.into_iter().chain((count % 4 == 0).then_some(Tier::User)).zip(&mut numbers).map(
                |(tier, number)| {
                    let mut put = memory(texts, number)?;
                    put.fields.place.tier = Some(tier);
                    put.fields.place.session = Some(session.clone());
                    Ok(put)
                },
            );
            store(&client, puts).await?;
            client
                .context(&Context {
                    query: Some(texts[day].clone()),
                    session: Some(session.clone()),
                    ..Context::default()
                })
                .await?;
            client.session_end(&EndSession { session, request_key: None }).await?;
        }
        client.maintain(&Maintain::default()).await?;
        if [7, 30, 90, 180, 270, 365, 400].contains(&day) {
            rows.push(sizes(&daemon, &client, day).await?);
        }
    }
    ensure!(client.verify(&Verify::default()).await?.damaged == 0);
    println!("{} memories written", numbers.start);
    print_table(["Day", "Live memories", "Disk MB", "RSS MB"], rows);
    Ok(())
}

/// Overwrites the same 10,000 memories a hundred times.
async fn churn(texts: &[String]) -> Result<()> {
    let daemon = Daemon::start()?;
    let client = daemon.connect().await?;
    let mut rows = Vec::new();
    for round in 1..=100 {
        store(&client, (0..10_000).map(|key| Ok(keyed(memory(texts, key + 97 * round)?, key)))).await?;
        if [1, 10, 25, 50, 75, 100].contains(&round) {
            rows.push(sizes(&daemon, &client, round).await?);
        }
    }
    print_table(["Round", "Live memories", "Disk MB", "RSS MB"], rows);
    Ok(())
}

/// Returns the daemon's peak RSS, as the kernel reports it.
async fn peak_mb(client: &Client) -> Result<u64> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", client.info(&Info {}).await?.pid))?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap_or_default();
    Ok(line.trim_end_matches("kB").trim().parse::<u64>()? / 1024)
}

/// Queries fifty users of 5,000 memories one after another, with the model and the tokenizer loaded as well.
async fn limit(texts: &[String]) -> Result<()> {
    let daemon = Daemon::start_with("memory_limit_mb = 200", START)?;
    let client = daemon.connect().await?;
    let users: Vec<_> =
        (0..50).map(|user| Ok(client.for_user(user.to_string().parse()?))).collect::<Result<_>>()?;
    for (user, client) in users.iter().enumerate() {
        store(client, (0..4999).map(|key| Ok(keyed(memory(texts, user * 5000 + key)?, key)))).await?;
        client.put(&Put::text(format!("The pet of number {user} is a puppy"))).await?;
    }
    let started = Instant::now();
    for (round, (user, client)) in
        (0..5).flat_map(|round| users.iter().enumerate().map(move |user| (round, user)))
    {
        let key = (user * 31 + round * 997) % 4999;
        let by_vector = Recall {
            vector: Some(vector(user * 5000 + key)?),
            model: Some(MODEL.into()),
            ..Recall::default()
        };
        ensure!(
            client.recall(&by_vector).await?.hits[0].memory.content.text.as_ref()
                == Some(&texts[(user * 5000 + key) % texts.len()])
        );
        let prompt =
            client.context(&Context { query: Some("my pet puppy".into()), ..Context::default() }).await?;
        ensure!(
            prompt.text.contains(&format!("number {user} is"))
                && client.count(&Count::default()).await?.count == 5000
        );
    }
    println!(
        "limit 200 MB: peak RSS {} MB; every answer right; {:.0?} a user",
        peak_mb(&client).await?,
        started.elapsed() / 250
    );
    Ok(())
}

/// Times `get` while `should_continue` holds. Returns the number of calls, and their median and 99th
/// percentile in milliseconds.
async fn time_gets(client: &Client, should_continue: impl Fn(usize) -> bool) -> Result<(usize, [f64; 2])> {
    let mut times = Vec::new();
    while should_continue(times.len()) {
        let get = Get { address: Address::key((times.len() * 7919 % 50_000).to_string()), ..Get::default() };
        let started = Instant::now();
        ensure!(client.get(&get).await?.memory.is_some());
        times.push(started.elapsed());
    }
    times.sort();
    Ok((
        times.len(),
        [times[times.len() / 2], times[times.len() * 99 / 100]]
            .map(|time: Duration| time.as_secs_f64() * 1000.0),
    ))
}

/// Times `get` among 50,000 memories, while the tasks free 50,000 more, recompress the rest and save a
/// snapshot.
async fn tasks(texts: &[String]) -> Result<()> {
    let retention = "[retention]\nsession = \"7d\"\n";
    let daemon = Daemon::start_with(retention, START)?;
    let puts = (0..100_000).map(|number| {
        let mut put = keyed(memory(texts, number)?, number);
        put.fields.ttl_ms = (50_000..75_000).contains(&number).then_some(DAY as u64);
        put.fields.place.session = (number >= 75_000).then(|| "s".into());
        Ok(put)
    });
    store(&daemon.connect().await?, puts).await?;
    daemon.restart_with(retention)?;
    let client = daemon.connect().await?;
    time_gets(&client, |done| done < 1).await?;
    let (_, quiet) = time_gets(&client, |done| done < 50_000).await?;

    daemon.restart_with(&format!("{retention}[compression]\nlevel = 9\nmin_size = 100"))?;
    let (client, other) = (daemon.connect().await?, daemon.connect().await?);
    time_gets(&client, |done| done < 1).await?;
    daemon.set_clock(START + 8 * DAY)?;
    let started = Instant::now();
    let maintain = tokio::spawn(async move { other.maintain(&Maintain::default()).await });
    let (gets, busy) = time_gets(&client, |_| !maintain.is_finished()).await?;
    maintain.await??;
    println!("the tasks ran for {:.1?}, beside {gets} gets", started.elapsed());
    client
        .info(&Info {})
        .await?
        .tasks
        .iter()
        .take(4)
        .for_each(|task| println!("  {}: {}", task.name, task.result));
    let row = |name: &str, at: usize| {
        [
            name.into(),
            format!("{:.3}", quiet[at]),
            format!("{:.3}", busy[at]),
            format!("{:.2}", busy[at] / quiet[at]),
        ]
    };
    print_table(
        ["get", "Quiet ms", "During the tasks ms", "Ratio"],
        vec![row("Median", 0), row("99th percentile", 1)],
    );
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let (texts, _) =
        wordnet::read(&support::folder_argument("cargo bench --bench upkeep -- WORDNET_FOLDER [PART]")?)?;
    let only = std::env::args().skip(1).filter(|argument| !argument.starts_with("--")).nth(1);
    let parts = ["year", "churn", "limit", "tasks"];
    ensure!(only.as_deref().is_none_or(|only| parts.contains(&only)), "the parts are {}", parts.join(", "));
    for part in parts.into_iter().filter(|part| only.as_deref().is_none_or(|only| only == *part)) {
        println!("\n{part}");
        match part {
            "year" => year(&texts).await?,
            "churn" => churn(&texts).await?,
            "limit" => limit(&texts).await?,
            _ => tasks(&texts).await?,
        }
    }
    Ok(())
}
