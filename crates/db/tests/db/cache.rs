use std::sync::Arc;
use std::time::Duration;

use memoryd_db::{Db, Projection, User};
use memoryd_protocol::{Content, Id, Packed};
use memoryd_records::Config;

use crate::backend::Call;
use crate::support::{start, store};

const WITH_VALUE: Projection = Projection { large_value: true, ..Projection::LIGHT };
/// Opening a large value reads the memory's fields, and then all of its parts.
const CALLS_TO_OPEN_A_VALUE: usize = 2;

async fn put_value(db: &Db, user: &Arc<User>, bytes: usize) -> (Id, Option<Packed>) {
    let value = Some(Packed::new(&"x".repeat(bytes)).unwrap());
    let content = Content { value: value.clone(), ..Content::default() };
    (db.write(0, user, |txn| Ok(store(txn, None, content))).await.unwrap(), value)
}

async fn get_value(db: Db, user: Arc<User>, id: Id, projection: Projection) -> Option<Packed> {
    let read = db.read(&user, move |reader| {
        let version_ref = reader.index().table().by_id(id).unwrap().version_ref();
        reader.consistently(|| reader.open(version_ref, projection))
    });
    read.await.unwrap().content.value
}

#[tokio::test(flavor = "multi_thread")]
async fn readers_of_one_large_value_share_one_read_of_the_store() {
    const READERS: u64 = 4;
    let (backend, db, user) = start(Config::default()).await;
    let (id, value) = put_value(&db, &user, 100_000).await;
    get_value(db.clone(), user.clone(), id, Projection::LIGHT).await;
    let calls_before = backend.count(Call::GetMany);

    let gate = backend.gate(Call::GetMany);
    let read = |_| tokio::spawn(get_value(db.clone(), user.clone(), id, WITH_VALUE));
    let reads: Vec<_> = (0..READERS).map(read).collect();
    gate.wait_until_reached();
    // Each reader finds the small record in the cache just before it asks for the value.
    while db.metrics().cache_use().hits < READERS {
        tokio::task::yield_now().await;
    }
    gate.open();

    for read in reads {
        assert_eq!(read.await.unwrap(), value);
    }
    assert_eq!(backend.count(Call::GetMany), calls_before + CALLS_TO_OPEN_A_VALUE);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_full_cache_keeps_the_values_used_last_and_ignores_one_that_cannot_fit() {
    let (backend, db, user) = start(Config { cache_mb: 1, ..Config::default() }).await;
    let mut ids = Vec::new();
    for bytes in [400_000, 400_000, 400_000, 2_000_000] {
        let (id, value) = put_value(&db, &user, bytes).await;
        assert_eq!(get_value(db.clone(), user.clone(), id, WITH_VALUE).await, value);
        assert!(db.cached_bytes() <= 1 << 20);
        ids.push(id);
    }
    for (id, expected_calls) in [(ids[2], 0), (ids[1], 0), (ids[0], CALLS_TO_OPEN_A_VALUE)] {
        let calls_before = backend.count(Call::GetMany);
        get_value(db.clone(), user.clone(), id, WITH_VALUE).await;
        assert_eq!(backend.count(Call::GetMany) - calls_before, expected_calls);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn entries_past_their_ttl_are_neither_used_nor_kept() {
    let (backend, db, user) = start(Config { cache_ttl: Duration::ZERO, ..Config::default() }).await;
    let (id, _) = put_value(&db, &user, 100_000).await;
    for _ in 0..2 {
        let calls_before = backend.count(Call::GetMany);
        get_value(db.clone(), user.clone(), id, WITH_VALUE).await;
        assert_eq!(backend.count(Call::GetMany) - calls_before, 1 + CALLS_TO_OPEN_A_VALUE);
    }
    assert_eq!(db.cached_bytes(), 0);
}
