//! Each test holds one user's work at a gate, and checks that another user's work ends meanwhile.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use memoryd_db::{Db, Dispatch, READS_IN_PLACE, ReadError, Reader, StoreEdit, Transaction, User};
use memoryd_records::Config;
use memoryd_seal::{Keyring, MasterKey};

use crate::backend::{Call, TestBackend};
use crate::support::{Hold, Waiter, alice, in_time, open, put, read_texts, start, store_text, texts};

async fn bob_writes_and_reads(db: &Db) {
    in_time(async {
        let bob = db.user(&"bob".parse().unwrap()).await.unwrap();
        put(db, &bob, "Bob's").await.unwrap();
        assert_eq!(db.read_in_place(&bob, read_texts).await.unwrap().0, ["Bob's"]);
    })
    .await;
}

fn spawn_read(
    db: &Db,
    user: &Arc<User>,
    read: impl FnOnce(&Reader<'_>) + Send + 'static,
) -> tokio::task::JoinHandle<()> {
    let (db, user) = (db.clone(), user.clone());
    let read = |reader: &Reader<'_>| {
        read(reader);
        Ok(())
    };
    tokio::spawn(async move { db.read_in_place(&user, read).await.unwrap() })
}

#[tokio::test(flavor = "multi_thread")]
async fn a_slow_write_and_a_full_queue_behind_it_delay_no_other_user() {
    let (_, db, alice) = start(Config::default()).await;
    let (hold, waiter) = Hold::new();
    let slow = move |txn: &mut Transaction<'_>| {
        waiter.wait();
        Ok(store_text(txn, None, "slow"))
    };
    let slow = db.submit(0, alice.clone(), Dispatch::Queued, slow).await;
    hold.wait_until_reached();
    let mut queued = Vec::new();
    for _ in 0..1024 {
        queued.push(
            db.submit(0, alice.clone(), Dispatch::Queued, |txn| Ok(store_text(txn, None, "next"))).await,
        );
    }

    bob_writes_and_reads(&db).await;
    drop(hold);
    slow.await.unwrap();
    for write in queued {
        write.await.unwrap();
    }
    assert_eq!(texts(&db, &alice).await.len(), 1025);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_commit_does_not_wait_for_an_index_that_is_locked() {
    let (backend, db, alice) = start(Config::default()).await;
    let (hold, waiter) = Hold::new();
    // A snapshot holds the index like this.
    let read = spawn_read(&db, &alice, move |reader| {
        let _index = reader.index();
        waiter.wait();
    });
    hold.wait_until_reached();
    let gate = backend.gate(Call::Commit);
    let write = db.submit(0, alice.clone(), Dispatch::Queued, |txn| Ok(store_text(txn, None, "hers"))).await;
    gate.wait_until_reached();
    gate.open();

    bob_writes_and_reads(&db).await;
    drop(hold);
    read.await.unwrap();
    write.await.unwrap();
    assert_eq!(texts(&db, &alice).await, ["hers"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stale_read_that_runs_again_holds_up_no_other_users_commit() {
    let [shared, _] = TestBackend::shared_pair();
    for backend in [TestBackend::default(), shared] {
        let db = open(&backend, &MasterKey::generate());
        let (hold, waiter) = Hold::new();
        let read = spawn_read(&db, &db.user(&alice()).await.unwrap(), move |reader| {
            let mut is_first = true;
            let attempt = || {
                if std::mem::take(&mut is_first) {
                    return Err(ReadError::Stale);
                }
                waiter.wait();
                Ok(())
            };
            reader.consistently(attempt).unwrap();
        });
        hold.wait_until_reached();
        bob_writes_and_reads(&db).await;
        drop(hold);
        read.await.unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn one_users_slow_reads_delay_no_lookup_and_no_other_user() {
    let (_, db, alice) = start(Config::default()).await;
    put(&db, &alice, "hers").await.unwrap();
    let (hold, waiter) = Hold::new();
    let slow_read = |waiter: Waiter| spawn_read(&db, &alice, move |_| waiter.wait());
    let reads: Vec<_> = (0..2 * READS_IN_PLACE).map(|_| slow_read(waiter.clone())).collect();
    (0..READS_IN_PLACE / 2).for_each(|_| hold.wait_until_reached());

    bob_writes_and_reads(&db).await;
    assert_eq!(in_time(db.look_up(&alice, read_texts)).await.unwrap().0, ["hers"]);
    assert!(!hold.is_reached_again(), "one user has taken more than half of the threads");
    drop(hold);
    for read in reads {
        read.await.unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rebuild_on_a_shared_store_delays_no_other_user_and_misses_no_remote_write() {
    let [our_backend, their_backend] = TestBackend::shared_pair();
    let master = MasterKey::generate();
    let ours = open(&our_backend, &master);
    let theirs = open(&their_backend, &master);
    let user = ours.user(&alice()).await.unwrap();
    put(&ours, &user, "before").await.unwrap();

    // The rebuild has scanned the memories' fields, and is about to scan their vectors.
    let gate = our_backend.gate_after(Call::Scan, 2);
    let rebuild = tokio::spawn({
        let (ours, user) = (ours.clone(), user.clone());
        async move { ours.lock_writes(&user).await.rebuild_index().await }
    });
    gate.wait_until_reached();
    theirs.catch_up().unwrap();
    put(&theirs, &theirs.user(&alice()).await.unwrap(), "during").await.unwrap();
    bob_writes_and_reads(&ours).await;
    gate.open();

    rebuild.await.unwrap().unwrap();
    assert_eq!(texts(&ours, &user).await, ["before", "during"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_write_runs_again_if_its_users_key_is_replaced_before_its_commit() {
    let (_, db, user) = start(Config::default()).await;
    put(&db, &user, "first").await.unwrap();
    let (hold, waiter) = Hold::new();
    let runs = Arc::new(AtomicUsize::new(0));
    let counted = Arc::clone(&runs);
    let write = db.submit(0, user.clone(), Dispatch::Queued, move |txn| {
        counted.fetch_add(1, Ordering::SeqCst);
        waiter.wait();
        Ok(store_text(txn, None, "second"))
    });
    let write = write.await;
    hold.wait_until_reached();
    let renew = db.exclusive(0, |committer| {
        let mut keyring = Keyring::clone(&committer.store().keyring());
        keyring.add_data_key(&keyring.prefix("alice"), committer.seals());
        committer.commit_edit(StoreEdit { keyring: Some(keyring), ..StoreEdit::default() })
    });
    in_time(renew).await.unwrap();
    drop(hold);

    write.await.unwrap();
    assert_eq!(runs.load(Ordering::SeqCst), 2);
    assert_eq!(texts(&db, &user).await, ["first", "second"]);
}
