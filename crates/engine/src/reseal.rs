//! Seals a user's records again with the same content, in short steps between their writes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use memoryd_protocol::{Id, Result};
use memoryd_store::Bytes;

use crate::Engine;
use crate::read::Reader;
use crate::transaction::Transaction;
use crate::users::User;
use crate::vault::Shelf;

const STEP_TIME: Duration = Duration::from_millis(10);

/// A record as it is stored, and as it would be sealed now.
type Rewrite = (Id, Bytes, Bytes);

#[derive(Clone, Copy, PartialEq)]
pub enum Reason {
    /// Takes those whose size would change.
    Compression { is_dry: bool },
    /// Takes those that an older key has sealed.
    NewKey,
}

#[derive(Default)]
pub struct Resealed {
    pub records: u64,
    pub bytes_saved: i64,
    /// The daemon is stopping.
    pub was_cut_short: bool,
}

impl Engine {
    /// Adds to `done` as it goes, so that what was done before an error counts.
    pub(crate) async fn reseal(
        &self,
        store: usize,
        user: &Arc<User>,
        shelves: &[Shelf],
        reason: Reason,
        done: &mut Resealed,
    ) -> Result<()> {
        for &shelf in shelves {
            let (mut after, mut started) = (None, Instant::now());
            while let Some((last, rewrites)) =
                self.read(user, move |reader| reader.reseal_some(store, shelf, after, reason)).await?
            {
                if self.core.stopping.is_cancelled() {
                    done.was_cut_short = true;
                    return Ok(());
                }
                after = Some(last);
                done.records += rewrites.len() as u64;
                done.bytes_saved +=
                    rewrites.iter().map(|(_, old, new)| old.len() as i64 - new.len() as i64).sum::<i64>();
                if !rewrites.is_empty() && reason != (Reason::Compression { is_dry: true }) {
                    self.transact(store, user, move |it| it.stage_rewrites(shelf, rewrites)).await?;
                }
                self.core.tasks.pace.rest(started).await;
                started = Instant::now();
            }
        }
        Ok(())
    }
}

impl Reader<'_> {
    /// The last record looked at, and those that would change. `None` at the end of the shelf.
    fn reseal_some(
        &self,
        store: usize,
        shelf: Shelf,
        after: Option<Id>,
        reason: Reason,
    ) -> Result<Option<(Id, Vec<Rewrite>)>> {
        let Some(vault) = self.core.stores[store].vault(&self.user.id) else { return Ok(None) };
        let page = vault.page(shelf, after, self.core.tasks.pace.records_per_step())?;
        let (started, mut last, mut rewrites) = (Instant::now(), None, Vec::new());
        for (id, old) in page {
            last = Some(id);
            if reason == Reason::NewKey && vault.keys.has_newest_seal(&old) {
                continue;
            }
            let new = vault.seal(shelf, id, &vault.unseal(shelf, id, &old)?);
            rewrites.extend((reason == Reason::NewKey || new.len() != old.len()).then_some((id, old, new)));
            if started.elapsed() > STEP_TIME {
                break;
            }
        }
        Ok(last.map(|last| (last, rewrites)))
    }
}

impl Transaction<'_> {
    fn stage_rewrites(&mut self, shelf: Shelf, rewrites: Vec<Rewrite>) -> Result<()> {
        let Some(vault) = self.store.vault(&self.staged.user.id) else { return Ok(()) };
        let ids: Vec<_> = rewrites.iter().map(|(id, ..)| *id).collect();
        for ((id, old, new), stored) in rewrites.into_iter().zip(vault.sealed_many([shelf], &ids)?) {
            // One that was written or deleted meanwhile must not come back as it was, nor under an old key.
            if stored == [Some(old)] && vault.keys.has_newest_seal(&new) {
                self.staged.resealed.insert((shelf, id), new);
            }
        }
        Ok(())
    }
}
