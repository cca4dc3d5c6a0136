//! Embeds the backlog, a little of each user's in turn.

use std::time::{Duration, Instant};

use memoryd_embed::State;
use memoryd_index::Pick;
use memoryd_protocol::{Digest, Error, Result, UserId};

use super::combine;
use crate::Engine;
use crate::read::Reader;
use crate::record::VectorRecord;
use crate::transaction::Embedded;
use crate::vault::Parts;

/// A step commits its vectors once it has this many, or has taken this long.
const STEP_TEXTS: usize = 32;
const STEP_TIME: Duration = Duration::from_millis(100);

pub async fn round(engine: Engine, long: bool) -> Result<bool> {
    let mut outcome = Ok(false);
    if engine.core.embedder.state() == State::Ready {
        for (store, user) in engine.core.users_with(|agenda| agenda.has_backlog) {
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
    let (first_awaited, is_here) = (awaited(), |pick: &Pick| reader.core.store_of(pick.tier) == store);
    let picks: Vec<Pick> = {
        let index = reader.user.index.read();
        let urgent = first_awaited.iter().filter_map(|&id| index.table().by_id(id)).map(|row| row.pick());
        let newest = index.backlog(long).iter().rev().map(|slot| index.table().row(slot).pick());
        let urgent: Vec<Pick> = urgent.filter(is_here).take(STEP_TEXTS).collect();
        if urgent.is_empty() { newest.filter(is_here).take(STEP_TEXTS).collect() } else { urgent }
    };
    let (started, mut embedded, mut failure) = (Instant::now(), Vec::new(), None);
    for pick in picks {
        match embed(reader, pick) {
            Ok(one) => embedded.extend(one),
            Err(error) => failure = Some(error),
        }
        let must_give_way = first_awaited.is_empty() && !awaited().is_empty();
        if !embedded.is_empty() && (must_give_way || started.elapsed() > STEP_TIME) {
            break;
        }
    }
    failure.filter(|_| embedded.is_empty()).map_or(Ok(embedded), Err)
}

/// `None` if the memory no longer wants it, or the daemon is stopping.
fn embed(reader: &Reader<'_>, pick: Pick) -> Result<Option<Embedded>> {
    let policy = reader.user.policy();
    let record = reader.vault(pick)?.record(pick.id, Parts::value_if(policy.indexes_values()))?;
    let Some(text) = record.and_then(|record| record.text_to_embed(&policy)) else { return Ok(None) };
    let (embedder, digest) = (&reader.core.embedder, Digest::of(&text));
    let is_wanted = || {
        let index = reader.user.index.read();
        !reader.core.stopping.is_cancelled()
            && index.table().by_id(pick.id).is_some_and(|row| row.books.embeds == Some(digest))
    };
    let failed = |error: memoryd_embed::Error| Error::unavailable(error.to_string());
    let mut pieces = Vec::new();
    for piece in embedder.embed_document(&text).map_err(failed)? {
        if !is_wanted() {
            return Ok(None);
        }
        pieces.push(piece.map_err(failed)?);
    }
    Ok(Some(Embedded {
        id: pick.id,
        text: digest,
        vectors: VectorRecord::embedded(embedder.name(), digest, &pieces),
    }))
}
