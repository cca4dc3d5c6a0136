use memoryd_records::Config;

use crate::backend::Call;
use crate::support::{put, read_texts, replace, start, store_text, texts};

#[tokio::test(flavor = "multi_thread")]
async fn a_read_that_a_commit_overtakes_runs_again_and_sees_the_whole_commit() {
    let (backend, db, user) = start(Config::default()).await;
    let first = put(&db, &user, "old 1").await.unwrap();
    let second = put(&db, &user, "old 2").await.unwrap();

    // The read has opened the first memory, and is about to open the second.
    let gate = backend.gate_after(Call::GetMany, 1);
    let read = tokio::spawn({
        let db = db.clone();
        let user = user.clone();
        async move { db.read(&user, read_texts).await }
    });
    gate.wait_until_reached();
    let replace_both = db.write(0, &user, move |txn| {
        store_text(txn, Some(first), "new 1");
        store_text(txn, Some(second), "new 2");
        Ok(())
    });
    replace_both.await.unwrap();
    gate.open();

    let (texts, attempts) = read.await.unwrap().unwrap();
    assert_eq!(texts, ["new 1", "new 2"]);
    assert_eq!(attempts, 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_read_does_not_wait_for_a_commit_and_does_not_see_it_early() {
    let (backend, db, user) = start(Config::default()).await;
    let id = put(&db, &user, "old").await.unwrap();

    let gate = backend.gate(Call::Commit);
    let write = tokio::spawn({
        let db = db.clone();
        let user = user.clone();
        async move { replace(&db, &user, id, "new").await }
    });
    gate.wait_until_reached();
    assert_eq!(texts(&db, &user).await, ["old"]);

    gate.open();
    write.await.unwrap().unwrap();
    assert_eq!(texts(&db, &user).await, ["new"]);
}
