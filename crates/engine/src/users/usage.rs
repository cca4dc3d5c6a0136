//! How often each memory is read. It is kept in RAM and saved now and then, so a read costs no sync.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use foldhash::HashMap;
use memoryd_index::Table;
use memoryd_protocol::{Id, Millis, Result};
use parking_lot::Mutex;

use super::User;
use crate::Engine;
use crate::vault::{Shelf, Vault, numbered};

/// How many times, and when last.
type Uses = (u64, Millis);

#[derive(Default)]
pub struct Usage {
    uses: Mutex<HashMap<Id, Uses>>,
    is_unsaved: AtomicBool,
}

impl Usage {
    /// Counts that cannot be read start again from nothing.
    pub(super) fn read(vault: Option<Vault<'_>>, table: &Table) -> Self {
        let (usage, saved) =
            (Self::default(), vault.and_then(|vault| vault.plain(Shelf::Usage, numbered(0)).ok()?));
        usage.merge(&saved.unwrap_or_default(), table);
        usage
    }

    /// Of each count and time it keeps the higher, so one daemon's save loses nothing of another's.
    pub fn merge(&self, saved: &[u8], table: &Table) {
        let (saved, mut uses) = (rmp_serde::from_slice::<HashMap<Id, Uses>>(saved), self.uses.lock());
        for (id, (count, last)) in saved.into_iter().flatten().filter(|(id, _)| table.slot(*id).is_some()) {
            let own = uses.entry(id).or_default();
            *own = (own.0.max(count), own.1.max(last));
        }
    }

    pub fn note(&self, ids: impl IntoIterator<Item = Id>, now: Millis) {
        let mut uses = self.uses.lock();
        for id in ids {
            let entry = uses.entry(id).or_default();
            *entry = (entry.0 + 1, now);
            self.is_unsaved.store(true, Ordering::Relaxed);
        }
    }

    pub fn of(&self, id: Id) -> Uses {
        self.uses.lock().get(&id).copied().unwrap_or_default()
    }

    pub fn forget(&self, id: Id) {
        if self.uses.lock().remove(&id).is_some() {
            self.is_unsaved.store(true, Ordering::Relaxed);
        }
    }
}

impl Engine {
    pub(crate) async fn save_usage(&self, user: &Arc<User>) -> Result<()> {
        if !user.usage.is_unsaved.swap(false, Ordering::Relaxed) {
            return Ok(());
        }
        let encode = self.read(user, |reader| {
            let uses = reader.user.usage.uses.lock().clone();
            Ok((!uses.is_empty()).then(|| memoryd_protocol::frame::to_bytes(&uses)))
        });
        let saved = encode.await?;
        let save = self.transact(self.core.store_of_preferences(), user, |transaction| {
            transaction.set_record(Shelf::Usage, numbered(0), saved);
            Ok(())
        });
        save.await
    }
}
