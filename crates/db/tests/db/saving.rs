use std::collections::BTreeMap;
use std::sync::Arc;

use memoryd_db::{Db, Dispatch, Removal, SaveMode, Transaction, User};
use memoryd_protocol::{Code, Id, Result, frame};
use memoryd_records::{Config, Preferences, RecordKind, numbered};
use memoryd_seal::MasterKey;
use memoryd_store::Bytes;

use crate::backend::{Call, Fault, TestBackend};
use crate::support::{alice, open, put, replace, start, store_text, texts};

fn delete(txn: &mut Transaction<'_>, id: Id) -> Result<()> {
    txn.remove(txn.by_id(id).unwrap(), Removal::Delete);
    Ok(())
}

/// Commits for another user, and then trims the whole log.
async fn trim_everything(db: &Db) {
    put(db, &db.user(&"bob".parse().unwrap()).await.unwrap(), "Bob's").await.unwrap();
    db.trim_log(0, db.stores()[0].head().revision).unwrap();
}

async fn fill_and_snapshot(db: &Db, user: &Arc<User>) -> Vec<Id> {
    let ids = db.write(0, user, |txn| Ok((0..1000).map(|_| store_text(txn, None, "old")).collect())).await;
    assert!(db.save_snapshot(&user.lock_snapshot().await, SaveMode::Changes).await.unwrap());
    ids.unwrap()
}

async fn open_from_snapshot(backend: &TestBackend, master: &MasterKey) -> (Db, Arc<User>) {
    let db = open(backend, master);
    let scans = backend.count(Call::Scan);
    let user = db.user(&alice()).await.unwrap();
    assert_eq!(backend.count(Call::Scan), scans, "the index was built from the records");
    (db, user)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_snapshot_stays_usable_however_much_of_the_log_is_trimmed() {
    let (backend, master) = (TestBackend::default(), MasterKey::generate());
    let db = open(&backend, &master);
    let user = db.user(&alice()).await.unwrap();
    let ids = fill_and_snapshot(&db, &user).await;
    trim_everything(&db).await;
    replace(&db, &user, ids[0], "replaced").await.unwrap();
    trim_everything(&db).await;
    let deleted = ids[1];
    db.write(0, &user, move |txn| delete(txn, deleted)).await.unwrap();
    trim_everything(&db).await;
    put(&db, &user, "added").await.unwrap();
    let expected = texts(&db, &user).await;
    db.close().await;

    let (db, user) = open_from_snapshot(&backend, &master).await;
    assert_eq!(texts(&db, &user).await, expected);
}

fn snapshot_records(db: &Db) -> BTreeMap<Id, Bytes> {
    let (home, mut records) = (db.stores()[0].user_records(&alice()), BTreeMap::new());
    loop {
        let page = home.page(RecordKind::Snapshot, records.keys().next_back().copied(), 100).unwrap();
        if page.is_empty() {
            return records;
        }
        records.extend(page);
    }
}

async fn add_many(db: &Db, user: &Arc<User>, count: usize) {
    let text = |n| format!("w{n} x{n} y{n} z{n}");
    let add =
        move |txn: &mut Transaction<'_>| Ok((0..count).for_each(|n| _ = store_text(txn, None, &text(n))));
    db.write(0, user, add).await.unwrap();
}

async fn save(db: &Db, user: &Arc<User>, mode: SaveMode) -> Result<bool> {
    db.save_snapshot(&user.lock_snapshot().await, mode).await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_snapshot_after_a_small_change_writes_little_and_a_whole_one_keeps_no_record() {
    let (_backend, db, user) = start(Config::default()).await;
    add_many(&db, &user, 60_000).await;
    save(&db, &user, SaveMode::Changes).await.unwrap();
    let first = snapshot_records(&db);
    put(&db, &user, "one more").await.unwrap();
    save(&db, &user, SaveMode::Changes).await.unwrap();
    let second = snapshot_records(&db);
    let size = |is_new: bool| {
        let chosen = second.iter().filter(|(name, sealed)| (first.get(name) != Some(sealed)) == is_new);
        chosen.map(|(_, sealed)| sealed.len()).sum::<usize>()
    };
    assert!(size(true) > 0 && 4 * size(true) < size(false), "{} new, {} kept", size(true), size(false));

    save(&db, &user, SaveMode::Whole).await.unwrap();
    assert!(snapshot_records(&db).iter().all(|(name, sealed)| second.get(name) != Some(sealed)));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_interrupted_save_leaves_the_last_snapshot_usable_and_the_next_one_removes_its_pieces() {
    let (backend, master) = (TestBackend::default(), MasterKey::generate());
    let db = open(&backend, &master);
    let user = db.user(&alice()).await.unwrap();
    fill_and_snapshot(&db, &user).await;
    let before = snapshot_records(&db);
    add_many(&db, &user, 80_000).await;
    let gate = backend.gate(Call::Commit);
    let saving = tokio::spawn({
        let (db, user) = (db.clone(), user.clone());
        async move { save(&db, &user, SaveMode::Changes).await }
    });
    gate.wait_until_reached();
    backend.fail_commits([Fault::Refused, Fault::Refused]);
    gate.open();
    saving.await.unwrap().unwrap_err();
    let mut unfinished = snapshot_records(&db);
    unfinished.retain(|name, _| !before.contains_key(name));
    assert!(!unfinished.is_empty());
    let expected = texts(&db, &user).await;
    db.close().await;

    let (db, user) = open_from_snapshot(&backend, &master).await;
    assert!(texts(&db, &user).await == expected);
    save(&db, &user, SaveMode::Changes).await.unwrap();
    assert!(snapshot_records(&db).keys().all(|name| !unfinished.contains_key(name)));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_delete_that_shares_a_group_with_a_put_succeeds_on_a_full_disk() {
    let (backend, db, user) = start(Config::default()).await;
    let id = put(&db, &user, "deleted").await.unwrap();
    let gate = backend.gate(Call::Commit);
    let held = db.submit(0, user.clone(), Dispatch::Queued, |txn| Ok(store_text(txn, None, "kept"))).await;
    gate.wait_until_reached();
    backend.fill_disk();
    let refused = db.submit(0, user.clone(), Dispatch::Queued, |txn| Ok(store_text(txn, None, "new"))).await;
    let deleted = db.submit(0, user.clone(), Dispatch::Queued, move |txn| delete(txn, id)).await;
    gate.open();

    held.await.unwrap();
    assert_eq!(refused.await.unwrap_err().code, Code::Unavailable);
    deleted.await.unwrap();
    assert_eq!(texts(&db, &user).await, ["kept"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn preferences_whose_commit_was_in_doubt_take_effect_once_it_is_known_to_be_stored() {
    let (backend, db, user) = start(Config::default()).await;
    backend.fail_commits([Fault::AnswerLost, Fault::RequestLost]);
    let save = db.write(0, &user, |txn| {
        let preferences = Preferences { ages_changed_at: 7, ..Preferences::default() };
        txn.set_record(RecordKind::Preferences, numbered(0), Some(frame::to_bytes(&preferences)));
        Ok(())
    });
    assert_eq!(save.await.unwrap_err().code, Code::Unavailable);
    assert_eq!(db.write(0, &user, |txn| Ok(txn.policy().preferences.ages_changed_at)).await.unwrap(), 7);
}

#[tokio::test(flavor = "multi_thread")]
async fn use_counts_whose_save_failed_are_saved_the_next_time() {
    let (backend, master) = (TestBackend::default(), MasterKey::generate());
    let db = open(&backend, &master);
    let user = db.user(&alice()).await.unwrap();
    let id = put(&db, &user, "read once").await.unwrap();
    let read = db.read(&user, move |reader| {
        reader.note_use([id], reader.now());
        Ok(())
    });
    read.await.unwrap();
    backend.fail_commits([Fault::RequestLost, Fault::RequestLost]);
    db.save_usage(&user).await.unwrap_err();
    db.save_usage(&user).await.unwrap();
    db.close().await;

    assert_eq!(open(&backend, &master).user(&alice()).await.unwrap().usage().of(id).0, 1);
}
