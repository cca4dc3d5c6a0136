//! Seals stored memories again when the compression settings are not the ones that they follow.

use std::sync::Arc;
use std::time::{Duration, Instant};

use memoryd_protocol::{Id, Maintained, Result, UserId};
use memoryd_store::Bytes;

use super::{Run, combine};
use crate::Engine;
use crate::read::Reader;
use crate::users::User;
use crate::vault::Shelf;

const STEP_TIME: Duration = Duration::from_millis(10);

/// A record as it is stored, and as the settings would have it.
type Rewrite = (Id, Bytes, Bytes);

pub async fn run(engine: &Engine, run: Run, report: &mut Maintained) -> Result<bool> {
    let (wanted, mut outcome) = (Some(engine.core.compression_digest), Ok(false));
    for (store, user) in engine.core.users_with(|agenda| agenda.compression != wanted) {
        outcome = combine(outcome, for_user(engine, store, &user, run, report).await.map(|()| false));
    }
    outcome
}

async fn for_user(
    engine: &Engine,
    store: usize,
    user: &UserId,
    run: Run,
    report: &mut Maintained,
) -> Result<()> {
    let user = engine.user(user).await?;
    for shelf in Shelf::OF_MEMORIES {
        let (mut after, mut started) = (None, Instant::now());
        while let Some((last, rewrites)) =
            engine.read(&user, move |reader| reseal_some(reader, store, shelf, after)).await?
        {
            if engine.core.stopping.is_cancelled() {
                return Ok(());
            }
            after = Some(last);
            let savings = match run {
                Run::Dry => rewrites.iter().map(saving).collect(),
                _ => commit(engine, store, &user, shelf, rewrites).await?,
            };
            report.recompressed += savings.len() as u64;
            report.bytes_saved += savings.iter().sum::<i64>();
            engine.core.tasks.pace.rest(started).await;
            started = Instant::now();
        }
    }
    let wanted = Some(engine.core.compression_digest);
    let finish = engine.transact(store, &user, move |transaction| {
        transaction.note(move |agenda| agenda.compression = wanted);
        Ok(())
    });
    if run == Run::Dry { Ok(()) } else { finish.await }
}

fn saving((_, old, new): &Rewrite) -> i64 {
    old.len() as i64 - new.len() as i64
}

/// The last record looked at, and those that would change. `None` at the end of the shelf.
fn reseal_some(
    reader: &Reader<'_>,
    store: usize,
    shelf: Shelf,
    after: Option<Id>,
) -> Result<Option<(Id, Vec<Rewrite>)>> {
    let Some(vault) = reader.core.stores[store].vault(&reader.user.id) else { return Ok(None) };
    let (page, started, mut last, mut rewrites) = (
        vault.page(shelf, after, reader.core.tasks.pace.records_per_step())?,
        Instant::now(),
        None,
        Vec::new(),
    );
    for (id, old) in page {
        let new = vault.seal(shelf, id, &vault.unseal(shelf, id, &old)?);
        rewrites.extend((new.len() != old.len()).then_some((id, old, new)));
        last = Some(id);
        if started.elapsed() > STEP_TIME {
            break;
        }
    }
    Ok(last.map(|last| (last, rewrites)))
}

async fn commit(
    engine: &Engine,
    store: usize,
    user: &Arc<User>,
    shelf: Shelf,
    rewrites: Vec<Rewrite>,
) -> Result<Vec<i64>> {
    let commit = engine.transact(store, user, move |transaction| {
        let Some(vault) = transaction.store.vault(&transaction.staged.user.id) else { return Ok(Vec::new()) };
        let mut savings = Vec::new();
        for rewrite in rewrites {
            // One that was written or deleted meanwhile must not come back as it was.
            if vault.sealed([shelf], rewrite.0)?[0].as_ref() == Some(&rewrite.1) {
                savings.push(saving(&rewrite));
                transaction.staged.resealed.push((shelf, rewrite.0, rewrite.2));
            }
        }
        Ok(savings)
    });
    commit.await
}
