//! The operations that change a user's preferences.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use memoryd_index::Row;
use memoryd_protocol::{
    CollectionSettings, ConfigureCollection, ConfigureContext, ConfigureDiscovery, ContextDefaults,
    ContextOptions, CreateIndex, DEFAULT_COLLECTION, DiscoveryRules, DropIndex, Error, IndexInfo, IndexType,
    Indexes, Packed, Result, Tier, UserId, frame, limits,
};

use super::receipt::{Claim, claim};
use crate::Engine;
use crate::policy::{Policy, Preferences, default_settings};
use crate::read::Reader;
use crate::transaction::Transaction;
use crate::users::User;
use crate::vault::{Shelf, numbered};

/// What is given, else what was there; and 0 lifts the bound.
fn bound(given: Option<u64>, old: Option<u64>) -> Option<u64> {
    given.or(old).filter(|&bound| bound > 0)
}

fn merge(configure: &ConfigureCollection, policy: &Policy) -> CollectionSettings {
    let tier = configure.tier.unwrap_or(Tier::User);
    let collection = configure.collection.clone().unwrap_or_else(|| DEFAULT_COLLECTION.into());
    let old = if configure.reset == Some(true) {
        default_settings(tier, &collection)
    } else {
        policy.collection(tier, &collection)
    };
    CollectionSettings {
        max_items: bound(configure.max_items, old.max_items),
        max_bytes: bound(configure.max_bytes, old.max_bytes),
        max_age_ms: bound(configure.max_age_ms, old.max_age_ms),
        evict: configure.evict.unwrap_or(old.evict),
        searchable: configure.searchable.unwrap_or(old.searchable),
        ..old
    }
}

impl Engine {
    pub async fn configure_collection(
        &self,
        user: &UserId,
        configure: ConfigureCollection,
    ) -> Result<Packed> {
        let (user, claim) = (self.user(user).await?, claim(&configure.request_key, &configure));
        let alone = user.writing.write().await;
        let settings = merge(&configure, &user.policy());
        let (store, bounds, evict_claim) =
            (self.core.store_of(settings.tier), settings.clone(), claim.clone());
        let evict = move |transaction: &mut Transaction<'_>| {
            let is_retry =
                evict_claim.map(|claim| transaction.earlier_reply(&claim)).transpose()?.flatten().is_some();
            if is_retry { Ok(()) } else { transaction.apply_bounds(&bounds) }
        };
        // In one store, the evictions commit with the setting that asks for them.
        let evict = match store == self.core.store_of_preferences() {
            true => Some(evict),
            false => self.transact_alone(store, &user, evict).await.map(|()| None)?,
        };
        let (tier, collection) = (settings.tier, settings.collection.clone());
        let edit = move |preferences: &mut Preferences, transaction: &mut Transaction<'_>| {
            evict.map_or(Ok(()), |evict| evict(transaction))?;
            if transaction.policy.collection(tier, &settings.collection).max_age_ms != settings.max_age_ms {
                preferences.ages_changed_at = transaction.now;
            }
            let list = &mut preferences.collections;
            list.retain(|other| (other.tier, &other.collection) != (tier, &settings.collection));
            list.extend(
                Some(settings.clone()).filter(|_| settings != default_settings(tier, &settings.collection)),
            );
            list.sort_by(|a, b| (a.tier, &a.collection).cmp(&(b.tier, &b.collection)));
            Packed::new(&settings)
        };
        let reply =
            self.save(&user, claim, move |row| row.tier == tier && row.collection == collection, edit).await;
        drop(alone);
        self.refresh_agendas(&user).await.and(reply)
    }

    pub async fn configure_context(&self, user: &UserId, configure: ConfigureContext) -> Result<Packed> {
        self.configure(user, claim(&configure.request_key, &configure), move |preferences| {
            let old =
                if configure.reset == Some(true) { &ContextOptions::default() } else { &preferences.context };
            preferences.context = configure.options.or(old);
            Packed::new(&ContextDefaults { options: preferences.context.or(&ContextOptions::BUILT_IN) })
        })
        .await
    }

    pub async fn configure_discovery(&self, user: &UserId, configure: ConfigureDiscovery) -> Result<Packed> {
        self.configure(user, claim(&configure.request_key, &configure), move |preferences| {
            let old = if configure.reset == Some(true) {
                DiscoveryRules::default()
            } else {
                preferences.discovery.clone()
            };
            preferences.discovery = DiscoveryRules {
                min_confidence: configure.min_confidence.unwrap_or(old.min_confidence),
                categories: configure.categories.unwrap_or(old.categories),
                schemas: configure.schemas.or(old.schemas),
                reference_collection: configure.reference_collection.or(old.reference_collection),
                detect: configure.detect.unwrap_or(old.detect),
            };
            Packed::new(&preferences.discovery)
        })
        .await
    }

    pub async fn create_index(&self, user: &UserId, create: CreateIndex) -> Result<Packed> {
        self.configure(user, claim(&create.request_key, &create), move |Preferences { indexes, .. }| {
            let index = IndexInfo { path: create.path, r#type: create.r#type.unwrap_or(IndexType::Field) };
            indexes.extend(Some(index).filter(|index| !indexes.contains(index)));
            if indexes.len() > limits::INDEXES {
                return Err(Error::too_large(format!(
                    "the user has their limit of {} indexes",
                    limits::INDEXES
                )));
            }
            Packed::new(&Indexes { indexes: indexes.clone() })
        })
        .await
    }

    pub async fn drop_index(&self, user: &UserId, drop: DropIndex) -> Result<Packed> {
        self.configure(user, claim(&drop.request_key, &drop), move |Preferences { indexes, .. }| {
            indexes.retain(|index| {
                index.path != drop.path || drop.r#type.is_some_and(|wanted| wanted != index.r#type)
            });
            Packed::new(&Indexes { indexes: indexes.clone() })
        })
        .await
    }

    pub async fn list_indexes(&self, user: &UserId) -> Result<Indexes> {
        Ok(Indexes { indexes: self.user(user).await?.policy().preferences.indexes.clone() })
    }

    pub(crate) async fn configure(
        &self,
        user: &UserId,
        claim: Option<Claim>,
        edit: impl FnOnce(&mut Preferences) -> Result<Packed> + Clone + Send + 'static,
    ) -> Result<Packed> {
        let user = self.user(user).await?;
        let alone = user.writing.write().await;
        let reply = self.save(&user, claim, |_| true, |preferences, _| edit(preferences)).await;
        drop(alone);
        self.refresh_agendas(&user).await.and(reply)
    }

    /// Commits edited preferences and puts them in force. The caller holds the user's writes still.
    ///
    /// The index is built again if its shape changes and it has a row that `is_affected`.
    async fn save(
        &self,
        user: &Arc<User>,
        claim: Option<Claim>,
        is_affected: impl Fn(&Row) -> bool + Send + 'static,
        edit: impl FnOnce(&mut Preferences, &mut Transaction<'_>) -> Result<Packed> + Clone + Send + 'static,
    ) -> Result<Packed> {
        let commit = |transaction: &mut Transaction<'_>| {
            transaction.once(claim, |transaction| {
                let mut preferences = transaction.policy.preferences.clone();
                let reply = edit(&mut preferences, transaction)?;
                let bytes = frame::to_bytes(&preferences);
                if bytes.len() > limits::PREFERENCES_BYTES {
                    return Err(Error::too_large(format!(
                        "a user's settings may take {} bytes in all",
                        limits::PREFERENCES_BYTES
                    )));
                }
                transaction.finish()?;
                if preferences != transaction.policy.preferences {
                    let bytes = Some(bytes).filter(|_| preferences != Preferences::default());
                    Policy::new(preferences, transaction.policy.retention)?;
                    transaction.set_record(Shelf::Preferences, numbered(0), bytes);
                }
                Ok(reply)
            })
        };
        let reply = self.transact_alone(self.core.store_of_preferences(), user, commit).await?;
        let adopt = self.read(user, move |reader| {
            let _pens = reader.core.stop_following();
            let (old, new) = (reader.user.policy(), reader.core.read_policy(&reader.user.id)?);
            let affects_all = new.field_paths != old.field_paths || new.retention != old.retention;
            if new.shape != old.shape
                && (affects_all || reader.user.index.read().table().all().any(is_affected))
            {
                return reader.rebuild(Arc::new(new));
            }
            *reader.user.policy.write() = Arc::new(new);
            Ok(())
        });
        adopt.await.map(|()| reply)
    }

    /// New preferences may mean new work for the background tasks, in any store.
    pub(crate) async fn refresh_agendas(&self, user: &Arc<User>) -> Result<()> {
        for store in 0..self.writers.len() {
            let refresh = self.transact(store, user, |transaction| {
                if transaction.policy.detects() {
                    let last_turn = transaction
                        .index
                        .table()
                        .all()
                        .filter(|row| row.tier == Tier::Session)
                        .map(|row| row.id)
                        .max();
                    transaction.note(move |agenda| agenda.last_turn = agenda.last_turn.max(last_turn));
                }
                Ok(())
            });
            refresh.await?;
        }
        Ok(())
    }
}

impl Reader<'_> {
    /// Reads go on with the old index until the new one is whole.
    ///
    /// The caller holds the user's writes still, and has stopped following other daemons.
    pub fn rebuild(&self, policy: Arc<Policy>) -> Result<()> {
        let fresh = self.core.build_index(&self.user.id, &policy)?;
        let mut index = self.user.index.write();
        let _old = std::mem::replace(&mut *index, fresh);
        *self.user.policy.write() = policy;
        self.user.unsaved.store(index.table().stored() as u64 + 1, Ordering::Relaxed);
        self.user.awaited.update(&index, &[]);
        drop(index);
        Ok(())
    }
}
