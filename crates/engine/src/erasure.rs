//! Makes deletions final: what is live is sealed under new keys, and the old keys are destroyed.
//!
//! Every step can be cut off. Old keys stay until no record needs them, and a later run starts afresh.

use std::sync::Arc;

use memoryd_protocol::{Code, Compacted, Millis, Result, Tier, UserId};
use memoryd_seal::Keyring;

use crate::Engine;
use crate::commit::{Committer, StoreEdit};
use crate::failure::{blocking, from_store};
use crate::reseal::{Reason, Resealed};
use crate::store::Store;
use crate::users::User;
use crate::vault::{self, Shelf};
use crate::writer::stopping;

#[derive(Clone, Copy, PartialEq)]
pub enum Occasion {
    Compaction,
    /// All of the user's memories have just been deleted.
    Forgetting,
}

impl Committer<'_> {
    /// Gives the count of seals that the key is made at.
    fn add_data_key(&mut self, user: &UserId, occasion: Occasion) -> Result<u64> {
        let mut keyring = Keyring::clone(&self.store().keyring());
        let (prefix, seals) = (keyring.prefix(user.as_str()), self.seals());
        keyring.add_data_key(&prefix, seals);
        if occasion == Occasion::Forgetting && self.store().tiers.contains(&Tier::User) {
            keyring.note_forgotten(&prefix, self.stamp());
        }
        self.commit_edit(StoreEdit { keyring: Some(keyring), ..StoreEdit::default() }).map(|()| seals)
    }

    /// A user who has nothing left loses every key, and their name goes too.
    ///
    /// Keys from `seals` on stay, since another daemon may have added one that nothing is under yet.
    fn destroy_old_keys(&mut self, user: UserId, seals: u64, occasion: Occasion) -> Result<()> {
        let Some((vault, agenda)) = self.store().vault(&user).zip(self.store().agenda(&user)) else {
            return Ok(());
        };
        let (mut keyring, key) = (Keyring::clone(&self.store().keyring()), vault.agenda_key());
        let mut edit = StoreEdit::default();
        if vault.is_empty()? && (agenda.detected_up_to.is_none() || occasion == Occasion::Forgetting) {
            keyring.destroy_all_keys(&vault.prefix);
            edit.records.push((key, None));
            edit.then = Some(Box::new(move |_, store| drop(store.agendas.lock().remove(&user))));
        } else {
            keyring.destroy_keys_before(&vault.prefix, seals);
            edit.records.push((key.clone(), Some(vault::seal(&vault.keys, &key, &agenda))));
        }
        self.commit_edit(StoreEdit { keyring: Some(keyring), ..edit })
    }
}

impl Engine {
    /// Gives how many records it sealed again.
    pub(crate) async fn renew_keys(&self, user: &Arc<User>, occasion: Occasion) -> Result<u64> {
        let _saving = user.saving.lock().await;
        let mut renewed_at = Vec::new();
        for writer in self.writers.iter() {
            let id = user.id.clone();
            renewed_at.push(writer.alone(move |committer| committer.add_data_key(&id, occasion)).await?);
        }
        self.save_usage(user).await?;
        // An older snapshot has the words and vectors of deleted memories, so it must not get the new key.
        let but_snapshot: Vec<_> = Shelf::ALL.into_iter().filter(|&shelf| shelf != Shelf::Snapshot).collect();
        let mut records = self.put_under_new_key(user, &but_snapshot).await?;
        self.replace_snapshot(user).await?;
        // No key goes before a whole pass has found that nothing needs it.
        while let more @ 1.. = self.put_under_new_key(user, &Shelf::ALL).await? {
            records += more;
        }
        for (writer, seals) in self.writers.iter().zip(renewed_at) {
            let id = user.id.clone();
            writer.alone(move |committer| committer.destroy_old_keys(id, seals, occasion)).await?;
        }
        Ok(records)
    }

    async fn put_under_new_key(&self, user: &Arc<User>, shelves: &[Shelf]) -> Result<u64> {
        let mut done = Resealed::default();
        for store in 0..self.writers.len() {
            self.reseal(store, user, shelves, Reason::NewKey, &mut done).await?;
        }
        if done.was_cut_short { Err(stopping(())) } else { Ok(done.records) }
    }

    /// Trims each store's log to its revision, and has it give back its garbage. Gives the bytes left.
    async fn reclaim(&self, revisions: Vec<u64>) -> Result<u64> {
        let core = Arc::clone(&self.core);
        blocking(move || {
            let reclaim = |(store, revision): (&Store, u64)| {
                store.trim_log(revision)?;
                store.backend.reclaim().and_then(|()| store.backend.stored_bytes()).map_err(from_store)
            };
            core.stores.iter().zip(revisions).map(reclaim).sum()
        })
        .await
    }

    pub async fn compact(&self) -> Result<Compacted> {
        let (_turn, core) = (self.core.compacting.lock().await, Arc::clone(&self.core));
        let revisions: Vec<_> = core.stores.iter().map(|store| store.head.lock().revision).collect();
        let measure =
            move || core.stores.iter().map(|it| it.backend.stored_bytes().map_err(from_store)).sum();
        let (bytes_before, users, mut records) = (blocking(measure).await?, self.core.all_users(), 0);
        for id in &users {
            let user = self.user(id).await?;
            records += match self.renew_keys(&user, Occasion::Compaction).await {
                // The disk may be full of the very garbage that is to go.
                Err(error) if error.code == Code::Unavailable && !self.core.stopping.is_cancelled() => {
                    self.reclaim(revisions.clone()).await?;
                    self.renew_keys(&user, Occasion::Compaction).await?
                }
                renewed => renewed?,
            };
        }
        let (bytes_after, now) = (self.reclaim(revisions).await?, self.now());
        self.edit_register(move |register| Ok(register.compacted_at.replace(now))).await?;
        Ok(Compacted { users: users.len() as u64, records, bytes_before, bytes_after })
    }

    pub fn compacted_at(&self) -> Option<Millis> {
        self.core.register.borrow().compacted_at
    }
}
