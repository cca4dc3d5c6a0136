//! All of a daemon's stores, and the queries that span them.

use std::collections::BTreeSet;

use memoryd_protocol::{Address, FullKey, Id, Result, Tier, UserId};
use memoryd_seal::MasterKeys;
use memoryd_store::Backend;

use crate::config::{Config, Retention};
use crate::contents::check_tiers;
use crate::error::from_store;
use crate::layout::{RecordKind, numbered};
use crate::meta::StoreMeta;
use crate::pending_work::PendingWork;
use crate::policy::Policy;
use crate::store::{Store, check_durability};

/// The stores in lock order: the store with the user tier comes first. Other code names a store by its position.
pub struct Stores(Vec<Store>);

impl std::ops::Deref for Stores {
    type Target = [Store];

    #[inline]
    fn deref(&self) -> &[Store] {
        &self.0
    }
}

/// A backend, and the tiers that it is to hold.
pub struct StoreSetup {
    pub backend: Box<dyn Backend>,
    pub tiers: Vec<Tier>,
}

impl Stores {
    /// Also returns each store's metadata. Every tier must be in exactly one of `setups`.
    pub fn open(
        mut setups: Vec<StoreSetup>,
        keys: &MasterKeys,
        config: &Config,
    ) -> Result<(Self, Vec<StoreMeta>)> {
        setups.sort_by_key(|setup| !setup.tiers.contains(&Tier::User));
        if !config.allow_volatile {
            setups.iter().try_for_each(|setup| check_durability(&*setup.backend, &setup.tiers))?;
        }
        let opened =
            setups.into_iter().map(|setup| Store::open(setup.backend, setup.tiers, keys, config.compression));
        let (stores, metas): (Vec<_>, Vec<_>) = opened.collect::<Result<_>>()?;
        stores.iter().try_for_each(check_tiers)?;
        Ok((Self(stores), metas))
    }

    #[inline]
    pub fn position_of(&self, tier: Tier) -> usize {
        self.iter().position(|store| store.holds(tier)).unwrap_or(0)
    }

    #[inline]
    pub fn of(&self, tier: Tier) -> &Store {
        &self[self.position_of(tier)]
    }

    /// The home store holds the user tier, and with it every record that belongs to no tier.
    #[inline]
    pub fn home(&self) -> &Store {
        self.of(Tier::User)
    }

    pub fn home_position(&self) -> usize {
        self.position_of(Tier::User)
    }

    pub fn any_is_shared(&self) -> bool {
        self.iter().any(Store::is_shared)
    }

    /// Returns the revision of each store's head.
    pub fn revisions(&self) -> Vec<u64> {
        self.iter().map(|store| store.head().revision).collect()
    }

    pub fn stored_bytes(&self) -> Result<u64> {
        self.iter().map(|store| store.backend.stored_bytes().map_err(from_store)).sum()
    }

    /// Returns every user who has written, sorted by name.
    pub fn all_users(&self) -> Vec<UserId> {
        self.users_where(|_| true)
    }

    /// Returns the users whose pending work passes `is_wanted` in some store, sorted by name.
    pub fn users_where(&self, is_wanted: impl Fn(&PendingWork) -> bool) -> Vec<UserId> {
        let mut users: Vec<_> = self.iter().flat_map(|store| store.users_with(&is_wanted)).collect();
        users.sort_by(|a, b| a.as_str().cmp(b.as_str()));
        users.dedup();
        users
    }

    pub fn read_policy(&self, user: &UserId, retention: Retention) -> Result<Policy> {
        let user_records = self.home().user_records(user);
        let saved = user_records.get(RecordKind::Preferences, numbered(0));
        let saved = user_records.unless_damaged(RecordKind::Preferences, numbered(0), saved)?;
        Policy::new(saved.flatten().unwrap_or_default(), retention)
    }

    /// Returns how many reads have met a damaged record so far.
    #[inline]
    pub fn failed_reads(&self) -> u64 {
        self.iter().map(|store| store.damaged.failures()).sum()
    }

    /// Returns the user's memories that are known to be damaged, each with its store and, if known, its key.
    pub fn damaged_memories(&self, user: &UserId) -> Vec<(usize, Id, Option<FullKey>)> {
        let mut memories = Vec::new();
        for (position, store) in self.iter().enumerate().filter(|(_, store)| store.damaged.failures() > 0) {
            let damaged = store.user_records(user).damaged(RecordKind::Fields).into_iter();
            memories.extend(damaged.map(|(id, key)| (position, id, key)));
        }
        memories
    }

    /// Returns the store and id of the damaged memory that `address` names, if there is one.
    pub fn damaged_at(&self, user: &UserId, address: &Address) -> Option<(usize, Id)> {
        let is_named = |(_, id, key): &(usize, Id, Option<FullKey>)| match &address.id {
            Some(name) => name.parse().is_ok_and(|named: Id| named == *id),
            None => key.is_some() && *key == address.place.full_key(),
        };
        self.damaged_memories(user).into_iter().find(is_named).map(|(store, id, _)| (store, id))
    }

    /// Returns the store and id of each of the user's memories that was changed after `revisions`, or `None`
    /// if the log no longer reaches back that far.
    pub fn changed_since(&self, user: &UserId, revisions: &[u64]) -> Result<Option<BTreeSet<(usize, Id)>>> {
        let mut changed = BTreeSet::new();
        for ((position, store), mut revision) in self.iter().enumerate().zip(revisions.iter().copied()) {
            let Some(pending_work) = store.pending_work(user) else { continue };
            let user_records = store.user_records(user);
            while revision < store.last_change_at_most(&pending_work) {
                let Some(changes) = store.backend.changes(revision, 64).map_err(from_store)? else {
                    return Ok(None);
                };
                let Some(last) = changes.last() else {
                    if revision < pending_work.last_change {
                        return Ok(None);
                    }
                    break;
                };
                revision = last.head.revision;
                let keys = changes.iter().flat_map(|change| &change.keys);
                changed.extend(keys.filter_map(|key| Some((position, user_records.memory_at(key)?))));
            }
        }
        Ok(Some(changed))
    }

    /// Returns the last turn that detection has examined and the newest turn, if they differ.
    pub fn turns_to_detect(&self, user: &UserId) -> Option<(Option<Id>, Id)> {
        let pending_in = |tier| self.of(tier).pending_work(user);
        let last = pending_in(Tier::Session)?.last_turn?;
        let done = pending_in(Tier::Discovery).and_then(|pending_work| pending_work.detected_up_to);
        (done < Some(last)).then_some((done, last))
    }
}
