use memoryd_db::{Dispatch, Transaction};
use memoryd_index::Table;
use memoryd_protocol::{Code, Error, Result};
use memoryd_records::Config;
use memoryd_seal::MasterKey;

use crate::backend::{Call, Fault, TestBackend};
use crate::support::{alice, open, put, read_texts, replace, start, store_text, texts};

/// Stores a memory that says how many memories the transaction could see.
fn store_count(txn: &mut Transaction<'_>) -> Result<()> {
    let count = txn.rows(Table::all).count();
    store_text(txn, None, &format!("saw {count}"));
    Ok(())
}

fn store_and_fail(txn: &mut Transaction<'_>) -> Result<()> {
    store_text(txn, None, "undone");
    Err(Error::invalid("this write is refused"))
}

#[tokio::test(flavor = "multi_thread")]
async fn queued_writes_share_a_commit_and_a_refused_one_leaves_no_trace() {
    let (backend, db, user) = start(Config::default()).await;
    let commits_before = backend.count(Call::Commit);

    let gate = backend.gate(Call::Commit);
    let held = db.submit(0, user.clone(), Dispatch::Queued, store_count).await;
    gate.wait_until_reached();
    let first = db.submit(0, user.clone(), Dispatch::Queued, store_count).await;
    let refused = db.submit(0, user.clone(), Dispatch::Queued, store_and_fail).await;
    // The store is busy, so this write must queue too.
    let last = db.submit(0, user.clone(), Dispatch::Inline, store_count).await;
    gate.open();

    held.await.unwrap();
    first.await.unwrap();
    assert_eq!(refused.await.unwrap_err().code, Code::InvalidRequest);
    last.await.unwrap();
    assert_eq!(backend.count(Call::Commit), commits_before + 2);
    assert_eq!(texts(&db, &user).await, ["saw 0", "saw 1", "saw 2"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failed_commit_fails_every_write_that_shared_it() {
    let (backend, db, user) = start(Config::default()).await;
    let gate = backend.gate(Call::Commit);
    let held = db.submit(0, user.clone(), Dispatch::Queued, store_count).await;
    gate.wait_until_reached();
    backend.fail_commits([Fault::Refused]);
    let first = db.submit(0, user.clone(), Dispatch::Queued, store_count).await;
    let second = db.submit(0, user.clone(), Dispatch::Queued, store_count).await;
    gate.open();

    held.await.unwrap();
    assert_eq!(first.await.unwrap_err().code, Code::Unavailable);
    assert_eq!(second.await.unwrap_err().code, Code::Unavailable);
    assert_eq!(texts(&db, &user).await, ["saw 0"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_inline_write_to_an_idle_store_runs_on_the_callers_thread() {
    let (_, db, user) = start(Config::default()).await;
    let thread = |_: &mut Transaction<'_>| Ok(std::thread::current().id());
    let inline = db.submit(0, user.clone(), Dispatch::Inline, thread).await.await.unwrap();
    let queued = db.submit(0, user, Dispatch::Queued, thread).await.await.unwrap();
    assert_eq!(inline, std::thread::current().id());
    assert_ne!(queued, inline);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_commit_in_doubt_that_was_stored_is_applied_before_the_next_write() {
    let (backend, db, user) = start(Config::default()).await;
    let id = put(&db, &user, "old").await.unwrap();

    backend.fail_commits([Fault::AnswerLost, Fault::RequestLost]);
    assert_eq!(replace(&db, &user, id, "new").await.unwrap_err().code, Code::Unavailable);
    // The record and the index disagree now, which must not be reported as damage.
    assert_eq!(db.read(&user, read_texts).await.unwrap_err().code, Code::Unavailable);

    put(&db, &user, "next").await.unwrap();
    assert_eq!(texts(&db, &user).await, ["new", "next"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_commit_in_doubt_that_was_not_stored_is_discarded() {
    let (backend, db, user) = start(Config::default()).await;
    let id = put(&db, &user, "old").await.unwrap();

    backend.fail_commits([Fault::RequestLost, Fault::RequestLost]);
    assert_eq!(replace(&db, &user, id, "new").await.unwrap_err().code, Code::Unavailable);

    put(&db, &user, "next").await.unwrap();
    assert_eq!(texts(&db, &user).await, ["old", "next"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_write_that_another_daemon_overtakes_runs_again_on_the_new_state() {
    let [our_backend, their_backend] = TestBackend::shared_pair();
    let master = MasterKey::generate();
    let ours = open(&our_backend, &master);
    let theirs = open(&their_backend, &master);
    let user = ours.user(&alice()).await.unwrap();

    let gate = our_backend.gate(Call::Commit);
    let write = ours.submit(0, user.clone(), Dispatch::Queued, store_count).await;
    gate.wait_until_reached();
    put(&theirs, &theirs.user(&alice()).await.unwrap(), "theirs").await.unwrap();
    gate.open();

    write.await.unwrap();
    assert_eq!(texts(&ours, &user).await, ["theirs", "saw 1"]);
}
