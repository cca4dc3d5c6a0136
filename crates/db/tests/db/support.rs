//! Opens a `Db`, and makes the smallest possible reads and writes.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};

use memoryd_db::{Db, DbSetup, Projection, Reader, Transaction, User};
use memoryd_protocol::{Content, DEFAULT_COLLECTION, EventType, Id, Memory, Result, Tier, UserId};
use memoryd_records::{Clock, Config, KeyHome, MasterKeyStore, Record, StoreSetup};
use memoryd_seal::MasterKey;
use parking_lot::Mutex;

use crate::backend::{TIMEOUT, TestBackend};

/// Holds every call to its [`Waiter`] until it is dropped.
pub struct Hold {
    reached: Receiver<()>,
    _closed: Sender<()>,
}

#[derive(Clone)]
pub struct Waiter {
    reached: Sender<()>,
    closed: Arc<Mutex<Receiver<()>>>,
}

impl Hold {
    pub fn new() -> (Self, Waiter) {
        let (reached_sender, reached) = channel();
        let (closed_sender, closed) = channel();
        let waiter = Waiter { reached: reached_sender, closed: Arc::new(Mutex::new(closed)) };
        (Self { reached, _closed: closed_sender }, waiter)
    }

    pub fn wait_until_reached(&self) {
        self.reached.recv_timeout(TIMEOUT).expect("nothing reached the hold");
    }

    pub fn is_reached_again(&self) -> bool {
        self.reached.try_recv().is_ok()
    }
}

impl Waiter {
    pub fn wait(&self) {
        self.reached.send(()).ok();
        self.closed.lock().recv().ok();
    }
}

/// Fails a test whose `work` would otherwise wait for ever.
pub async fn in_time<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(TIMEOUT, work).await.expect("the work is held up")
}

pub fn open_with(backend: &TestBackend, master: &MasterKey, config: Config) -> Db {
    Db::open(DbSetup {
        stores: vec![StoreSetup { backend: Box::new(backend.clone()), tiers: Tier::ALL.into() }],
        master_keys: MasterKeyStore::new(master.clone().into(), KeyHome::Nowhere),
        model_name: "none".into(),
        clock: Clock::System,
        config: Config { allow_volatile: true, ..config },
        release_memory: || (),
    })
    .unwrap()
}

pub fn open(backend: &TestBackend, master: &MasterKey) -> Db {
    open_with(backend, master, Config::default())
}

/// Returns a new unshared store, with Alice loaded.
pub async fn start(config: Config) -> (TestBackend, Db, Arc<User>) {
    let backend = TestBackend::default();
    let db = open_with(&backend, &MasterKey::generate(), config);
    let user = db.user(&alice()).await.unwrap();
    (backend, db, user)
}

pub fn alice() -> UserId {
    "alice".parse().unwrap()
}

/// Stores a memory under `id`, or under a new id.
pub fn store(txn: &mut Transaction<'_>, id: Option<Id>, content: Content) -> Id {
    let id = id.unwrap_or_else(|| txn.new_id());
    let memory = Memory {
        id,
        tier: Tier::User,
        collection: DEFAULT_COLLECTION.into(),
        key: None,
        session: None,
        kind: Tier::User.default_kind(),
        agent: None,
        observed_at: txn.now(),
        created_at: txn.now(),
        updated_at: txn.now(),
        edited_at: None,
        version: 1,
        novelty: None,
        superseded: None,
        links: None,
        content,
    };
    txn.put(Record::new(memory, txn.revision(), txn.now(), None), Some(EventType::Put));
    id
}

pub fn store_text(txn: &mut Transaction<'_>, id: Option<Id>, text: &str) -> Id {
    store(txn, id, Content { text: Some(text.into()), ..Content::default() })
}

pub async fn put(db: &Db, user: &Arc<User>, text: &'static str) -> Result<Id> {
    db.write(0, user, move |txn| Ok(store_text(txn, None, text))).await
}

pub async fn replace(db: &Db, user: &Arc<User>, id: Id, text: &'static str) -> Result<Id> {
    db.write(0, user, move |txn| Ok(store_text(txn, Some(id), text))).await
}

/// Returns the user's texts in the order of their ids, and the number of attempts that the read took.
pub fn read_texts(reader: &Reader<'_>) -> Result<(Vec<String>, usize)> {
    let mut attempts = 0;
    let texts = reader.consistently(|| {
        attempts += 1;
        let mut refs: Vec<_> = reader.index().table().all().map(|row| row.version_ref()).collect();
        refs.sort_by_key(|version_ref| version_ref.id);
        let text_of = |version_ref| Ok(reader.open(version_ref, Projection::LIGHT)?.content.text.unwrap());
        refs.into_iter().map(text_of).collect()
    })?;
    Ok((texts, attempts))
}

pub async fn texts(db: &Db, user: &Arc<User>) -> Vec<String> {
    db.read(user, read_texts).await.unwrap().0
}
