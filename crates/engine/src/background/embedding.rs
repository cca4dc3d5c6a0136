//! Embeds the backlog, a little of each user's in turn.

use std::time::{Duration, Instant};

use memoryd_embed::State;
use memoryd_index::VersionRef;
use memoryd_protocol::{Digest, Error, Id, Result, UserId};

use super::combine;
use crate::Engine;
use crate::agenda::Agenda;
use crate::read::Reader;
use crate::record::VectorRecord;
use crate::sharing::Duty;
use crate::transaction::Embedded;
use crate::vault::Parts;

/// A step commits its vectors once it has this many, or has taken this long.
const STEP_TEXTS: usize = 32;
const STEP_TIME: Duration = Duration::from_millis(100);

pub async fn round(engine: Engine, long: bool) -> Result<bool> {
    let mut outcome = Ok(false);
    // Under another model than before, every text is to be embedded again.
    let has_work = |agenda: &Agenda| agenda.has_backlog || agenda.model != Some(engine.core.model_digest);
    if engine.core.embedder.state() == State::Ready {
        for (store, user) in engine.core.users_owed(Some(Duty::Model), has_work) {
            outcome = combine(outcome, step(&engine, store, &user, long).await);
        }
    }
    outcome
}

async fn step(engine: &Engine, store: usize, user: &UserId, long: bool) -> Result<bool> {
    let user = engine.user(user).await?;
    engine.make_room_for_model().await?;
    let embedded = engine.read(&user, move |reader| embed_some(reader, store, long)).await?;
    if embedded.is_empty() && long {
        return Ok(false);
    }
    // Even with no vectors, this brings an agenda up to date that still tells of a backlog.
    let stage = engine.transact(store, &user, |transaction| {
        let found_work = !embedded.is_empty();
        transaction.staged.embedded.extend(embedded);
        Ok(found_work)
    });
    stage.await
}

/// Those that a recall would wait for go first, and then the newest.
fn embed_some(reader: &Reader<'_>, store: usize, long: bool) -> Result<Vec<Embedded>> {
    let awaited = || if long { Vec::new() } else { reader.user.awaited.ids() };
    let (first_awaited, is_here) = (awaited(), |pick: &VersionRef| reader.core.store_of(pick.tier) == store);
    let batch_size = if long { 1 } else { reader.core.embedder.batch_size() };
    let picks: Vec<VersionRef> = {
        let count = STEP_TEXTS.max(batch_size);
        let index = reader.user.index.read();
        let urgent =
            first_awaited.iter().filter_map(|&id| index.table().by_id(id)).map(|row| row.version_ref());
        let newest = index.backlog(long).iter().rev().map(|slot| index.table().row(slot).version_ref());
        let urgent: Vec<VersionRef> = urgent.filter(is_here).take(count).collect();
        if urgent.is_empty() { newest.filter(is_here).take(count).collect() } else { urgent }
    };
    let (started, mut embedded, mut failure) = (Instant::now(), Vec::new(), None);
    for batch in picks.chunks(batch_size) {
        match embed(reader, batch) {
            Ok(some) => embedded.extend(some),
            Err(error) => failure = Some(error),
        }
        let must_give_way = first_awaited.is_empty() && !awaited().is_empty();
        if !embedded.is_empty() && (must_give_way || started.elapsed() > STEP_TIME) {
            break;
        }
    }
    // A model that is out of reach says so itself, and knows when to try again.
    let is_news = embedded.is_empty() && reader.core.embedder.state() == State::Ready;
    failure.filter(|_| is_news).map_or(Ok(embedded), Err)
}

/// Nothing if the memories no longer want it, or the daemon is stopping.
fn embed(reader: &Reader<'_>, picks: &[VersionRef]) -> Result<Vec<Embedded>> {
    let (policy, embedder, mut sources) =
        (reader.user.policy(), &reader.core.embedder, Vec::<(Id, Digest, String)>::new());
    for &pick in picks {
        let record = reader.record(pick, Parts::value_if(policy.indexes_values()))?;
        let text = record.and_then(|record| record.text_to_embed(&policy));
        sources.extend(text.map(|text| (pick.id, Digest::of(&text), text)));
    }
    let is_wanted = |(id, digest, _): &(Id, Digest, String)| {
        reader.user.index.read().table().by_id(*id).is_some_and(|row| row.books.embeds == Some(*digest))
    };
    let failed = |error: memoryd_embed::Error| Error::unavailable(error.to_string());
    let texts: Vec<&str> = sources.iter().map(|(.., text)| text.as_str()).collect();
    let mut vectors = vec![Vec::new(); texts.len()];
    for piece in embedder.embed_documents(&texts).map_err(failed)? {
        if reader.core.stopping.is_cancelled() || !sources.iter().any(is_wanted) {
            return Ok(Vec::new());
        }
        let (position, vector) = piece.map_err(failed)?;
        vectors[position].extend(vector);
    }
    let mut embedded = Vec::new();
    for (&(id, text, _), pieces) in sources.iter().zip(vectors) {
        if pieces.is_empty() {
            tracing::warn!(memory = %id, "the model refuses a text, which is found by keyword only");
            let mut index = reader.user.index.write();
            index.give_up_embedding(id, text);
            reader.user.awaited.update(&index, &[]);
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
