//! Embeds the backlog of texts, a few for each user in every round.

use std::sync::Arc;
use std::time::{Duration, Instant};

use memoryd_db::{Db, Embedded, Reader};
use memoryd_embed::Cores;
use memoryd_index::VersionRef;
use memoryd_protocol::{Digest, Error, Id, Result, UserId};
use memoryd_records::{Parts, PendingWork, VectorRecord};

use super::leases::{TaskLease, TaskLeases};
use super::run::combine;
use crate::models::Models;

/// A step commits its vectors once it has this many, or has taken this long.
const STEP_TEXTS: usize = 256;
const STEP_TIME: Duration = Duration::from_millis(100);

pub async fn embed_backlog(db: &Db, models: &Arc<Models>, leases: &TaskLeases, long: bool) -> Result<bool> {
    let mut outcome = Ok(false);
    // After a change of model, every text must be embedded again.
    let has_work = |pending_work: &PendingWork| {
        pending_work.has_backlog || pending_work.model != Some(db.settings().model_digest())
    };
    if models.is_ready() {
        for (store, user) in leases.users_with(db.stores(), Some(TaskLease::Model), has_work) {
            outcome = combine(outcome, step(db, models, store, &user, long).await);
        }
    }
    outcome
}

async fn step(db: &Db, models: &Arc<Models>, store: usize, user: &UserId, long: bool) -> Result<bool> {
    let user = db.user(user).await?;
    if long && user.awaited().backlog(true) == 0 {
        return Ok(false);
    }
    models.make_room(db).await?;
    let models = Arc::clone(models);
    let handle = db.clone();
    let embedded = db.read(&user, move |reader| embed_some(&handle, reader, &models, store, long)).await?;
    if embedded.is_empty() && long {
        return Ok(false);
    }
    // Even with no vectors, this write corrects pending work that still reports a backlog.
    let stage = db.write(store, &user, |txn| {
        let found_work = !embedded.is_empty();
        txn.add_embeddings(embedded);
        Ok(found_work)
    });
    stage.await
}

/// Embeds the texts that a recall would wait for first, and then the newest.
fn embed_some(
    db: &Db,
    reader: &Reader<'_>,
    models: &Models,
    store: usize,
    long: bool,
) -> Result<Vec<Embedded>> {
    let awaited = || if long { Vec::new() } else { reader.user().awaited().ids() };
    let first_awaited = awaited();
    let is_here = |version_ref: &VersionRef| reader.stores().position_of(version_ref.tier) == store;
    let is_busy = db.read_activity().is_recent() || db.write_activity().is_recent();
    let cores = if is_busy { Cores::Half } else { Cores::All };
    let batch_size = if long { 1 } else { models.embedder.batch_size(cores) };
    let refs: Vec<VersionRef> = {
        let count = STEP_TEXTS.max(batch_size);
        let index = reader.index();
        let urgent = first_awaited.iter().filter_map(|&id| index.table().version_of(id));
        let newest = index.backlog(long).iter().rev().map(|slot| index.table().version_ref(slot));
        let urgent: Vec<VersionRef> = urgent.filter(is_here).take(count).collect();
        if urgent.is_empty() { newest.filter(is_here).take(count).collect() } else { urgent }
    };
    let started = Instant::now();
    let mut embedded = Vec::new();
    let mut failure = None;
    for batch in refs.chunks(batch_size) {
        match embed(db, reader, models, batch, cores) {
            Ok(some) => embedded.extend(some),
            Err(error) => failure = Some(error),
        }
        let must_give_way = first_awaited.is_empty() && !awaited().is_empty();
        if !embedded.is_empty() && (must_give_way || started.elapsed() > STEP_TIME) {
            break;
        }
    }
    // An unreachable model reports that through its own state, and decides itself when to retry.
    let should_report = embedded.is_empty() && models.is_ready();
    failure.filter(|_| should_report).map_or(Ok(embedded), Err)
}

/// Returns nothing if the memories no longer need these vectors, or if the daemon is stopping.
fn embed(
    db: &Db,
    reader: &Reader<'_>,
    models: &Models,
    refs: &[VersionRef],
    cores: Cores,
) -> Result<Vec<Embedded>> {
    let policy = reader.policy();
    let embedder = &models.embedder;
    let mut sources = Vec::<(Id, Digest, String)>::new();
    for &version_ref in refs {
        let record = reader.record(version_ref, Parts::value_if(policy.indexes_values()))?;
        let Some(record) = record else { continue };
        let text = record.text_to_embed(&policy);
        sources.extend(text.map(|text| (version_ref.id, record.embedding_digest(&text), text)));
    }
    let is_wanted = |(id, digest, _): &(Id, Digest, String)| {
        reader.index().table().by_id(*id).is_some_and(|row| row.derived.embeds == Some(*digest))
    };
    let failed = |error: memoryd_embed::Error| Error::unavailable(error.to_string());
    let texts: Vec<&str> = sources.iter().map(|(.., text)| text.as_str()).collect();
    let mut vectors = vec![Vec::new(); texts.len()];
    for piece in embedder.embed_documents(&texts, cores).map_err(failed)? {
        if db.stopping().is_cancelled() || !sources.iter().any(is_wanted) {
            return Ok(Vec::new());
        }
        let (position, vector) = piece.map_err(failed)?;
        vectors[position].extend(vector);
    }
    let mut embedded = Vec::new();
    for (&(id, text, _), pieces) in sources.iter().zip(vectors) {
        if pieces.is_empty() {
            tracing::warn!(memory = %id, "the model refuses a text, which is found by keyword only");
            reader.user().skip_embedding(id, text);
        } else {
            embedded.push(Embedded {
                id,
                text,
                vectors: VectorRecord::embedded(embedder.name(), text, &pieces),
            });
        }
    }
    Ok(embedded)
}
