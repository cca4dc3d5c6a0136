use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use memoryd_db::{Db, Dispatch};
use memoryd_records::Config;
use memoryd_seal::MasterKey;
use tokio::runtime::{Builder, Runtime};

use crate::backend::{Call, TestBackend};
use crate::support::{alice, open, put, start, store_text, texts};

/// A load scans the memories' fields in two calls, and then their vectors.
const SCANS_OF_FIELDS: usize = 2;

/// Returns two daemons on one store, and the first one's backend. Only the second has loaded Alice.
async fn two_daemons() -> (TestBackend, Db, Db) {
    let [our_backend, their_backend] = TestBackend::shared_pair();
    let master = MasterKey::generate();
    let theirs = open(&their_backend, &master);
    put(&theirs, &theirs.user(&alice()).await.unwrap(), "before").await.unwrap();
    let ours = open(&our_backend, &master);
    (our_backend, ours, theirs)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_remote_commit_during_a_load_reaches_the_loaded_index() {
    let (backend, ours, theirs) = two_daemons().await;
    let gate = backend.gate_after(Call::Scan, SCANS_OF_FIELDS);
    let load = tokio::spawn({
        let ours = ours.clone();
        async move { ours.user(&alice()).await }
    });
    gate.wait_until_reached();
    put(&theirs, &theirs.user(&alice()).await.unwrap(), "during").await.unwrap();
    // This moves our head past the commit while Alice is not followed yet.
    ours.catch_up().unwrap();
    gate.open();

    let user = load.await.unwrap().unwrap();
    assert_eq!(texts(&ours, &user).await, ["before", "during"]);
}

#[derive(Default)]
struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::SeqCst);
    }
}

/// Polls `future` until it ends, or until it waits for something other than `runtime`'s blocking work.
///
/// The runtime must have one blocking thread, so that an empty job ends only after all earlier ones.
fn run_until_stalled<F: Future>(runtime: &Runtime, mut future: Pin<&mut F>) -> Option<F::Output> {
    let woken = Arc::new(Woken::default());
    let waker = Waker::from(Arc::clone(&woken));
    loop {
        let entered = runtime.enter();
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return Some(output);
        }
        drop(entered);
        runtime.block_on(runtime.spawn_blocking(|| ())).unwrap();
        if !woken.0.swap(false, Ordering::SeqCst) {
            return None;
        }
    }
}

#[test]
fn a_user_follows_other_daemons_after_a_cancelled_load() {
    let runtime = Builder::new_current_thread().max_blocking_threads(1).build().unwrap();
    let (backend, ours, theirs) = runtime.block_on(two_daemons());

    // Like the server, the first connection has its own runtime, which ends when the connection closes.
    let connection = Builder::new_multi_thread().worker_threads(1).build().unwrap();
    let gate = backend.gate(Call::Scan);
    let first_load = connection.spawn({
        let ours = ours.clone();
        async move { ours.user(&alice()).await.map(drop) }
    });
    gate.wait_until_reached();
    first_load.abort();
    assert!(runtime.block_on(first_load).unwrap_err().is_cancelled());

    // The second request gets as far as it can before the abandoned load goes on.
    let id = alice();
    let mut second_load = pin!(ours.user(&id));
    let loaded_early = run_until_stalled(&runtime, second_load.as_mut());
    gate.open();
    // Dropping a runtime waits for its blocking work.
    drop(connection);
    let user = loaded_early.unwrap_or_else(|| runtime.block_on(second_load)).unwrap();

    runtime.block_on(async {
        put(&theirs, &theirs.user(&id).await.unwrap(), "after").await.unwrap();
        ours.catch_up().unwrap();
        assert_eq!(texts(&ours, &user).await, ["before", "after"]);
    });
}

#[tokio::test(flavor = "multi_thread")]
async fn a_user_is_not_evicted_while_their_write_is_under_way() {
    // With no RAM to spare, every user is evicted who can be, except the one used last.
    let (backend, db, user) = start(Config { memory_limit_mb: 0, ..Config::default() }).await;
    let gate = backend.gate(Call::Commit);
    // The caller gives up waiting, so only the writer still holds the user.
    drop(db.submit(0, user, Dispatch::Queued, |txn| Ok(store_text(txn, None, "kept"))).await);
    gate.wait_until_reached();
    let bob = db.user(&"bob".parse().unwrap()).await.unwrap();
    db.evict(0).await.unwrap();
    assert!(db.peek_user(&alice()).is_some());

    gate.open();
    put(&db, &bob, "queued behind Alice's write").await.unwrap();
    db.evict(0).await.unwrap();
    assert!(db.peek_user(&alice()).is_none());
    assert_eq!(texts(&db, &db.user(&alice()).await.unwrap()).await, ["kept"]);
}
