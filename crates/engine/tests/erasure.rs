//! Erasure under faults that a backend must produce on demand: a cut between two commits, damage and a full disk.

use std::sync::Arc;
use std::time::{Duration, Instant};

use memoryd_backends::MemoryBackend;
use memoryd_embed::{EmbedderConfig, Provider, Reranker, Source};
use memoryd_engine::{Caller, Clock, Config, Dispatch, Engine, KeyHome, Setup, StoreSetup, Write};
use memoryd_protocol::{self as protocol, Count, Forget, Link, Packed, Put, Step, Tier, UserId};
use memoryd_records::{RecordKind, parse_key, pending_work_key};
use memoryd_seal::{Keyring, MasterKey};
use memoryd_store::{Backend, Batch, Bytes, Change, Error, Head, Info, Outcome, Result};
use parking_lot::Mutex;

#[derive(Default)]
struct Disk {
    /// Every commit after this many is refused.
    commits_left: Option<usize>,
    /// While the disk is full, it takes only deletes, and only this many bytes of them between two reclaims.
    reserve: Option<usize>,
    reserve_used: usize,
    keyrings_written: usize,
    /// The key of a record that reads back cut short.
    decayed: Option<Bytes>,
}

#[derive(Clone)]
struct Rig {
    inner: Arc<MemoryBackend>,
    disk: Arc<Mutex<Disk>>,
    master: MasterKey,
}

impl Backend for Rig {
    fn commit(&self, expected: Head, batch: &Batch) -> Result<Outcome> {
        let mut disk = self.disk.lock();
        let used = disk.reserve_used + batch.value_bytes();
        if disk.commits_left == Some(0)
            || disk.reserve.is_some_and(|reserve| !batch.only_deletes || used > reserve)
        {
            return Err(Error::Unavailable("refused".into()));
        }
        disk.commits_left = disk.commits_left.map(|left| left - 1);
        disk.reserve_used = used;
        disk.keyrings_written += usize::from(batch.keyring.is_some());
        self.inner.commit(expected, batch)
    }
    fn reclaim(&self) -> Result<()> {
        self.disk.lock().reserve_used = 0;
        Ok(())
    }
    fn head(&self) -> Result<Head> {
        self.inner.head()
    }
    fn get_many(&self, keys: &[Bytes]) -> Result<Vec<Option<Bytes>>> {
        let decayed = self.disk.lock().decayed.clone();
        let mut found = self.inner.get_many(keys)?;
        for (_, sealed) in keys.iter().zip(&mut found).filter(|(key, _)| Some(*key) == decayed.as_ref()) {
            *sealed = sealed.as_ref().map(|sealed| Bytes::from(&sealed[..40]));
        }
        Ok(found)
    }
    fn scan(&self, prefix: &[u8], after: Option<&[u8]>, limit: usize) -> Result<Vec<(Bytes, Bytes)>> {
        self.inner.scan(prefix, after, limit)
    }
    fn changes(&self, after: u64, limit: usize) -> Result<Option<Vec<Change>>> {
        self.inner.changes(after, limit)
    }
    fn trim(&self, revision: u64) -> Result<()> {
        self.inner.trim(revision)
    }
    fn keyring(&self) -> Result<Option<Bytes>> {
        self.inner.keyring()
    }
    fn info(&self) -> Info {
        self.inner.info()
    }
}

impl Rig {
    fn new() -> Self {
        Self { inner: Arc::default(), disk: Arc::default(), master: MasterKey::generate() }
    }

    fn open(&self) -> Engine {
        Engine::open(Setup {
            stores: vec![StoreSetup { backend: Box::new(self.clone()), tiers: Tier::ALL.into() }],
            keys: self.master.clone().into(),
            key_home: KeyHome::Nowhere,
            embedder: EmbedderConfig { provider: Provider::None, prefixes: Default::default() }
                .start()
                .unwrap(),
            reranker: Reranker::new(Source::Folder("unused".into())),
            clock: Clock::System,
            config: Config { allow_volatile: true, ..Config::default() },
            release_memory: || (),
        })
        .unwrap()
    }

    fn stored_keyring(&self) -> Keyring {
        Keyring::unwrap(&self.inner.keyring().unwrap().unwrap(), &self.master).unwrap()
    }

    fn memories_of(&self, user: &str) -> Vec<(Bytes, Bytes)> {
        let prefix = RecordKind::Fields.key_prefix(&self.stored_keyring().prefix(user));
        self.inner.scan(&prefix, None, usize::MAX).unwrap()
    }

    /// Returns whether the stored keyring opens a copy of a record.
    fn opens(&self, (key, sealed): &(Bytes, Bytes)) -> bool {
        self.stored_keyring().user(parse_key(key).unwrap().0).open(key, sealed).is_ok()
    }

    /// Changes a record behind the engine's back. No engine may be open.
    fn tamper(&self, key: Bytes, value: Option<Bytes>) {
        let batch = Batch { id: rand::random(), records: vec![(key, value)], ..Batch::default() };
        assert_eq!(self.inner.commit(self.inner.head().unwrap(), &batch).unwrap(), Outcome::Committed);
    }
}

fn user(name: &str) -> UserId {
    name.parse().unwrap()
}

async fn write(engine: &Engine, name: &str, write: Write) -> Packed {
    let prepared = engine.prepare(Caller { user: user(name), agent: None }, write).await.unwrap();
    engine.submit(prepared, Dispatch::Queued).await.await.unwrap()
}

async fn put_all(engine: &Engine, name: &str, texts: impl IntoIterator<Item = String>) {
    let ops = texts.into_iter().map(|text| Step::Put(Put::text(text.as_str()))).collect();
    write(engine, name, Write::Batch(protocol::Batch { ops, request_key: None })).await;
}

async fn put_numbers(engine: &Engine, name: &str, numbers: std::ops::Range<usize>) {
    put_all(engine, name, numbers.map(|number| number.to_string())).await;
}

async fn count(engine: &Engine, name: &str) -> u64 {
    engine.count(&user(name), Count::default()).await.unwrap().count
}

async fn forget_all(engine: &Engine, name: &str) -> protocol::Result<Packed> {
    engine.forget(&user(name), Forget { all: Some(true), ..Forget::default() }).await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_forget_that_is_cut_off_at_any_commit_finishes_at_the_next_start_and_spares_later_writes() {
    // Before its first commit, nothing of the request is stored.
    for commits in 1.. {
        let rig = Rig::new();
        let engine = rig.open();
        put_numbers(&engine, "gone", 0..1001).await;
        let copies = rig.memories_of("gone");
        rig.disk.lock().commits_left = Some(commits);
        let is_whole = forget_all(&engine, "gone").await.is_ok();
        engine.stop().await;

        rig.disk.lock().commits_left = None;
        let engine = rig.open();
        put_all(&engine, "gone", ["written afterwards".into()]).await;
        let deadline = Instant::now() + Duration::from_secs(120);
        while rig.opens(&copies[0]) {
            assert!(Instant::now() < deadline, "not erased after a cut at commit {commits}");
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        assert_eq!(count(&engine, "gone").await, 1);
        assert!(
            rig.opens(&rig.memories_of("gone")[0]) && rig.stored_keyring().forgotten_at("gone").is_some()
        );
        engine.stop().await;
        if is_whole {
            assert!(commits >= 5, "only {commits} commits were tried");
            return;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn new_users_and_unknown_names_write_no_keyring_and_a_compaction_writes_two() {
    let rig = Rig::new();
    let engine = rig.open();
    let keyrings_written = || std::mem::take(&mut rig.disk.lock().keyrings_written);
    assert_eq!(keyrings_written(), 1);
    for number in 0..50 {
        put_numbers(&engine, &format!("user {number}"), 0..1).await;
        forget_all(&engine, &format!("nobody {number}")).await.unwrap();
    }
    assert_eq!(keyrings_written(), 0);
    assert_eq!(engine.compact().await.unwrap().users, 50);
    assert_eq!(keyrings_written(), 2);
    put_numbers(&engine, "latest", 0..1).await;
    assert_eq!(keyrings_written(), 0);
    engine.stop().await;

    let engine = rig.open();
    assert_eq!([count(&engine, "user 0").await, count(&engine, "latest").await], [1, 1]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_user_whose_pending_work_is_lost_keeps_their_keys_when_another_is_erased() {
    let rig = Rig::new();
    let engine = rig.open();
    put_numbers(&engine, "kept", 0..3).await;
    put_numbers(&engine, "gone", 0..3).await;
    engine.stop().await;
    rig.tamper(pending_work_key(&rig.stored_keyring().prefix("kept")), None);

    let engine = rig.open();
    forget_all(&engine, "gone").await.unwrap();
    assert_eq!(count(&engine, "kept").await, 3);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_damaged_record_stays_as_it_is_and_stops_no_erasure() {
    let rig = Rig::new();
    let engine = rig.open();
    put_numbers(&engine, "a", 0..3).await;
    engine.stop().await;
    let copies = rig.memories_of("a");
    let damaged = Bytes::from(&copies[1].1[..40]);
    rig.tamper(copies[1].0.clone(), Some(damaged.clone()));

    assert_eq!(rig.open().compact().await.unwrap().records, 2);
    assert!(!rig.opens(&copies[0]));
    let now = rig.memories_of("a");
    assert!(rig.opens(&now[0]) && now[1].1 == damaged && rig.opens(&now[2]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_damaged_memory_that_links_to_another_stops_no_forget() {
    let rig = Rig::new();
    let engine = rig.open();
    put_numbers(&engine, "a", 0..1001).await;
    let id_at = |position: usize| parse_key(&rig.memories_of("a")[position].0).unwrap().2.into();
    let link = Link { from: id_at(1000), to: id_at(0), r#type: "t".into(), request_key: None };
    write(&engine, "a", Write::Link(link)).await;
    let (linker, _) = rig.memories_of("a").remove(1000);
    rig.disk.lock().decayed = Some(linker);

    forget_all(&engine, "a").await.unwrap();
    assert!(rig.memories_of("a").is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_compaction_needs_no_more_room_than_a_full_disk_reserves() {
    let rig = Rig::new();
    let engine = rig.open();
    let noise = || hex::encode((0..100_000).map(|_| rand::random()).collect::<Vec<u8>>());
    put_all(&engine, "a", (0..40).map(|_| noise())).await;
    let copies = rig.memories_of("a");
    rig.disk.lock().reserve = Some(2 << 20);

    assert_eq!(engine.compact().await.unwrap().records, 40);
    assert!(!rig.opens(&copies[0]) && rig.memories_of("a").iter().all(|record| rig.opens(record)));
}
