//! `compact`: erases what any user has deleted, and frees its space.

use memoryd_db::Db;
use memoryd_protocol::{Compacted, Result};
use memoryd_records::{daemon_stopping, from_store};

use super::pass::erase;
use crate::ops::admin::access::edit_access_table;

fn reclaim(db: &Db) -> Result<()> {
    db.stores().iter().try_for_each(|store| store.backend.reclaim().map_err(from_store))
}

pub async fn compact(db: &Db, running: &tokio::sync::Mutex<()>) -> Result<Compacted> {
    let _running = running.lock().await;
    let revisions = db.stores().revisions();
    let bytes_before = db.blocking(|db| db.stores().stored_bytes()).await?;
    // This comes first, because the disk may be full of garbage and the erasure needs room.
    db.blocking(reclaim).await?;
    let users = db.stores().all_users();
    let erased = erase(db, &users).await;
    if db.stopping().is_cancelled() {
        return Err(daemon_stopping());
    }
    // Even a failed erasure gives back the space that it took.
    let free = db.blocking(move |db| {
        (0..).zip(revisions).try_for_each(|(store, revision)| db.trim_log(store, revision))?;
        reclaim(db).and_then(|()| db.stores().stored_bytes())
    });
    let bytes_after = free.await;
    let (records, bytes_after) = (erased?, bytes_after?);
    let now = db.clock().now();
    edit_access_table(db, move |access| Ok(access.compacted_at.replace(now))).await?;
    Ok(Compacted { users: users.len() as u64, records, bytes_before, bytes_after })
}
