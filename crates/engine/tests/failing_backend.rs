//! What no real backend does on demand: fail a commit, lose its answer, or hold it up.

use std::collections::VecDeque;
use std::sync::Arc;

use memoryd_backends::MemoryBackend;
use memoryd_embed::{EmbedderConfig, Provider, Reranker, Source};
use memoryd_engine::{Caller, Clock, Config, Dispatch, Engine, KeyHome, Setup, StoreSetup, Write};
use memoryd_protocol::{Code, Count, List, Packed, Put, Step, Tier, UserId};
use memoryd_seal::MasterKey;
use memoryd_store::{Backend, Batch, Bytes, Change, Error, Head, Info, Outcome, Result};
use parking_lot::Mutex;

enum Fault {
    Refused,
    LostBefore,
    LostAfter,
    HeldUntil(std::sync::mpsc::Receiver<()>),
}

#[derive(Clone, Default)]
struct Failing {
    inner: Arc<MemoryBackend>,
    /// One for each of the next commits.
    faults: Arc<Mutex<VecDeque<Fault>>>,
}

impl Backend for Failing {
    fn commit(&self, expected: Head, batch: &Batch) -> Result<Outcome> {
        let fault = self.faults.lock().pop_front();
        match fault {
            Some(Fault::Refused) => Err(Error::Unavailable("no room".into())),
            Some(Fault::LostBefore) => Ok(Outcome::Unknown),
            Some(Fault::LostAfter) => self.inner.commit(expected, batch).map(|_| Outcome::Unknown),
            Some(Fault::HeldUntil(release)) => {
                release.recv().map(|()| self.inner.commit(expected, batch)).unwrap()
            }
            None => self.inner.commit(expected, batch),
        }
    }
    fn head(&self) -> Result<Head> {
        self.inner.head()
    }
    fn get_many(&self, keys: &[Bytes]) -> Result<Vec<Option<Bytes>>> {
        self.inner.get_many(keys)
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

fn open(backend: &Failing, master: &MasterKey) -> Engine {
    let store = StoreSetup { backend: Box::new(backend.clone()), tiers: Tier::ALL.into() };
    Engine::open(Setup {
        stores: vec![store],
        keys: master.clone().into(),
        key_home: KeyHome::Nowhere,
        embedder: EmbedderConfig { provider: Provider::None, prefixes: Default::default() }.start().unwrap(),
        reranker: Reranker::new(Source::Folder("unused".into())),
        clock: Clock::System,
        config: Config { allow_volatile: true, ..Config::default() },
        release_memory: || (),
    })
    .unwrap()
}

async fn submit(
    engine: &Engine,
    text: &str,
) -> impl Future<Output = memoryd_protocol::Result<Packed>> + use<> {
    let put = Put { request_key: Some(text.into()), ..Put::text(text) };
    let caller = Caller { user: UserId::default(), agent: None };
    engine
        .submit(engine.prepare(caller, Write::One(Step::Put(put).into())).await.unwrap(), Dispatch::Queued)
        .await
}

async fn texts(engine: &Engine) -> Vec<String> {
    let page = engine.list(&UserId::default(), List::default()).await.unwrap();
    page.memories.into_iter().map(|memory| memory.content.text.unwrap()).collect()
}

#[tokio::test]
async fn a_write_is_acknowledged_only_if_stored_and_a_retry_stores_it_once() {
    use Fault::*;

    for (faults, is_acknowledged, is_stored) in [
        (vec![Refused], false, false),
        (vec![LostBefore], true, true),
        (vec![LostAfter], true, true),
        (vec![LostBefore, Refused], false, false),
        (vec![LostAfter, LostBefore], false, true),
    ] {
        let (backend, master) = (Failing::default(), MasterKey::generate());
        let engine = open(&backend, &master);
        backend.faults.lock().extend(faults);
        let outcome = submit(&engine, "first").await.await;
        assert_eq!(outcome.err().map(|error| error.code), (!is_acknowledged).then_some(Code::Unavailable));

        submit(&engine, "second").await.await.unwrap();
        assert_eq!(texts(&engine).await.len(), 1 + usize::from(is_stored));
        submit(&engine, "first").await.await.unwrap();
        let expected = if is_stored { ["first", "second"] } else { ["second", "first"] };
        assert_eq!(texts(&engine).await, expected);
        engine.stop().await;
        assert_eq!(texts(&open(&backend, &master)).await, expected);
    }
}

#[tokio::test]
async fn reads_go_on_during_a_commit_and_the_writes_behind_it_share_the_next() {
    let backend = Failing::default();
    let engine = open(&backend, &MasterKey::generate());
    submit(&engine, "before").await.await.unwrap();
    let (release, held) = std::sync::mpsc::channel();
    backend.faults.lock().push_back(Fault::HeldUntil(held));
    let mut writes = vec![submit(&engine, "held").await];
    while !backend.faults.lock().is_empty() {
        tokio::task::yield_now().await;
    }
    for n in 0..100 {
        writes.push(submit(&engine, &n.to_string()).await);
    }
    assert_eq!(texts(&engine).await, ["before"]);

    let before = backend.head().unwrap().revision;
    release.send(()).unwrap();
    for write in writes {
        write.await.unwrap();
    }
    assert_eq!(backend.head().unwrap().revision, before + 2);
    assert_eq!(engine.count(&UserId::default(), Count::default()).await.unwrap().count, 102);
}
