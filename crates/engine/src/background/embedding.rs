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
        for (store, holder) in engine.core.stores.iter().enumerate() {
            for user in holder.users_with(|agenda| agenda.has_backlog) {
                outcome = combine(outcome, step(&engine, store, &user, long).await);
            }
        }
    }
    outcome
}

async fn step(engine: &Engine, store: usize, user: &UserId, long: bool) -> Result<bool> {
    let user = engine.core.user(user).await?;
    let embedded = engine.read(&user, move |reader| embed_some(reader, store, long)).await?;
    if embedded.is_empty() {
        return Ok(false);
    }
    let stage = engine.writers[store].run(&user, |transaction| {
        transaction.staged.embedded.extend(embedded);
        Ok(true)
    });
    stage.await
}

/// The newest first: they are the likeliest to be asked for, however long the backlog behind them.
fn embed_some(reader: &Reader<'_>, store: usize, long: bool) -> Result<Vec<Embedded>> {
    let picks: Vec<Pick> = {
        let index = reader.user.index.read();
        let picks = index.backlog(long).iter().rev().map(|slot| index.table().row(slot).pick());
        picks.filter(|pick| reader.core.store_of(pick.tier) == store).take(STEP_TEXTS).collect()
    };
    let (started, mut embedded, mut failure) = (Instant::now(), Vec::new(), None);
    for pick in picks {
        match embed(reader, pick) {
            Ok(one) => embedded.extend(one),
            Err(error) => failure = Some(error),
        }
        if started.elapsed() > STEP_TIME && !embedded.is_empty() {
            break;
        }
    }
    failure.filter(|_| embedded.is_empty()).map_or(Ok(embedded), Err)
}

/// `None` if the memory no longer wants it, or the daemon is stopping.
fn embed(reader: &Reader<'_>, pick: Pick) -> Result<Option<Embedded>> {
    let record = reader.vault(pick)?.record(pick.id, Parts::default())?;
    let Some(text) = record.and_then(|record| record.text_to_embed()) else { return Ok(None) };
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
        vectors: VectorRecord::embedded(embedder.name(), &pieces),
    }))
}
