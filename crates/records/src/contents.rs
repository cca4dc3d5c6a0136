//! Counts what a store holds of a tier.

use memoryd_protocol::{Code, Digest, Error, Result, Tier};

use crate::access_table::AccessTable;
use crate::layout::{RecordKind, numbered};
use crate::record::Record;
use crate::store::Store;

#[derive(Default)]
pub struct TierContents {
    pub memories: u64,
    /// The number of preference records, tokens and quotas. They are stored with the user tier.
    pub settings: u64,
    /// Changes whenever one of the counted items changes.
    pub fingerprint: u128,
}

impl TierContents {
    pub fn is_empty(&self) -> bool {
        self.memories + self.settings == 0
    }

    fn add(&mut self, part: &impl serde::Serialize) {
        self.fingerprint ^= Digest::of(part).bits();
    }
}

pub(crate) fn tier_contents(store: &Store, tier: Tier) -> Result<TierContents> {
    let mut contents = TierContents::default();
    // Pending work can still list a tier whose last memory has been removed.
    for user in store.users_with(|pending_work| pending_work.tiers.contains(&tier)) {
        let user_records = store.user_records(&user);
        user_records.each_sealed(RecordKind::Fields, |id, sealed| {
            let record: Record = user_records.open(RecordKind::Fields, id, sealed)?;
            if record.memory.tier == tier {
                contents.memories += 1;
                contents.add(&(&user, id, record.stamp));
            }
            Ok(())
        })?;
    }
    if tier == Tier::User {
        for user in store.users_with(|_| true) {
            let saved = store.user_records(&user).plain(RecordKind::Preferences, numbered(0))?;
            contents.settings += u64::from(saved.is_some());
            if let Some(saved) = &saved {
                contents.add(&(&user, saved));
            }
        }
        let AccessTable { tokens, quotas, .. } = AccessTable::read(store)?;
        contents.settings += (tokens.len() + quotas.len()) as u64;
        contents.add(&(tokens, quotas));
    }
    Ok(contents)
}

/// Refuses a store that holds memories of a tier that is assigned to another store.
pub(crate) fn check_tiers(store: &Store) -> Result<()> {
    let is_named =
        |tier: &&Tier| !store.users_with(|pending_work| pending_work.tiers.contains(tier)).is_empty();
    for &stray in Tier::ALL.iter().filter(|tier| !store.tiers.contains(tier)).filter(is_named) {
        if tier_contents(store, stray)?.memories > 0 {
            let problem = format!(
                "{} holds {stray} memories, which another backend for that tier would hide; \
                 change it back, or move them with `memoryd migrate`",
                store.backend.info().name
            );
            return Err(Error::new(Code::UnsafeMemoryConfiguration, problem));
        }
    }
    Ok(())
}
