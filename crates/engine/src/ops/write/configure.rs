//! The operations that change a user's preferences.

use std::sync::Arc;

use memoryd_db::{Db, Transaction, User, WriteLock};
use memoryd_index::Row;
use memoryd_protocol::{
    CollectionSettings, ConfigureCollection, ConfigureContext, ConfigureDiscovery, ContextDefaults,
    ContextOptions, CreateIndex, DEFAULT_COLLECTION, DiscoveryRules, DropIndex, Error, IndexInfo, IndexType,
    Indexes, Packed, Result, SavedSettings, Tier, UserId, frame, limits,
};
use memoryd_records::{Claim, Policy, Preferences, RecordKind, Rules, claim, default_settings, numbered};

/// Returns the given bound, or else the old one. A bound of 0 removes it.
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

pub async fn configure_collection(db: &Db, user: &UserId, configure: ConfigureCollection) -> Result<Packed> {
    let user = db.user(user).await?;
    let claim = claim(&configure.request_key, &configure);
    let lock = db.lock_writes(&user).await;
    let settings = merge(&configure, &user.policy());
    let store = db.stores().position_of(settings.tier);
    let bounds = settings.clone();
    let evict_claim = claim.clone();
    let evict = move |txn: &mut Transaction<'_>| {
        let is_retry = evict_claim.map(|claim| txn.earlier_reply(&claim)).transpose()?.flatten().is_some();
        if is_retry { Ok(()) } else { txn.apply_bounds(&bounds) }
    };
    // If the collection is in the home store, the evictions commit together with the setting.
    let evict = match store == db.stores().home_position() {
        true => Some(evict),
        false => lock.write(store, evict).await.map(|()| None)?,
    };
    let tier = settings.tier;
    let collection = settings.collection.clone();
    let edit = move |preferences: &mut Preferences, txn: &mut Transaction<'_>| {
        evict.map_or(Ok(()), |evict| evict(txn))?;
        if txn.policy().collection(tier, &settings.collection).max_age_ms != settings.max_age_ms {
            preferences.ages_changed_at = txn.now();
        }
        let list = &mut preferences.collections;
        list.retain(|other| (other.tier, &other.collection) != (tier, &settings.collection));
        if settings != default_settings(tier, &settings.collection) {
            list.push(settings.clone());
        }
        list.sort_by(|a, b| (a.tier, &a.collection).cmp(&(b.tier, &b.collection)));
        Packed::new(&settings)
    };
    let reply =
        save(db, &lock, claim, move |row| row.tier == tier && row.collection == collection, edit).await;
    drop(lock);
    refresh_pending_work(db, &user).await.and(reply)
}

pub async fn configure_context(db: &Db, user: &UserId, configure: ConfigureContext) -> Result<Packed> {
    edit_preferences(db, user, claim(&configure.request_key, &configure), move |preferences| {
        let old =
            if configure.reset == Some(true) { &ContextOptions::default() } else { &preferences.context };
        preferences.context = configure.options.or(old);
        Packed::new(&ContextDefaults { options: preferences.context.or(&ContextOptions::BUILT_IN) })
    })
    .await
}

pub async fn configure_discovery(db: &Db, user: &UserId, configure: ConfigureDiscovery) -> Result<Packed> {
    edit_preferences(db, user, claim(&configure.request_key, &configure), move |preferences| {
        let old = if configure.reset == Some(true) {
            DiscoveryRules::default()
        } else {
            preferences.discovery.clone()
        };
        let has_new_schemas = configure.schemas.is_some();
        preferences.discovery = DiscoveryRules {
            min_confidence: configure.min_confidence.unwrap_or(old.min_confidence),
            categories: configure.categories.unwrap_or(old.categories),
            schemas: configure.schemas.or(old.schemas),
            reference_collection: configure.reference_collection.or(old.reference_collection),
            detect: configure.detect.unwrap_or(old.detect),
        };
        if has_new_schemas {
            Rules::new(&preferences.discovery)?.check_schemas()?;
        }
        Packed::new(&preferences.discovery)
    })
    .await
}

pub async fn create_index(db: &Db, user: &UserId, create: CreateIndex) -> Result<Packed> {
    edit_preferences(db, user, claim(&create.request_key, &create), move |Preferences { indexes, .. }| {
        let index = IndexInfo { path: create.path, r#type: create.r#type.unwrap_or(IndexType::Field) };
        if !indexes.contains(&index) {
            indexes.push(index);
        }
        if indexes.len() > limits::INDEXES {
            return Err(Error::too_large(format!(
                "the user has reached the limit of {} indexes",
                limits::INDEXES
            )));
        }
        Packed::new(&Indexes { indexes: indexes.clone() })
    })
    .await
}

pub async fn drop_index(db: &Db, user: &UserId, drop: DropIndex) -> Result<Packed> {
    edit_preferences(db, user, claim(&drop.request_key, &drop), move |Preferences { indexes, .. }| {
        indexes.retain(|index| {
            index.path != drop.path || drop.r#type.is_some_and(|wanted| wanted != index.r#type)
        });
        Packed::new(&Indexes { indexes: indexes.clone() })
    })
    .await
}

pub async fn list_indexes(db: &Db, user: &UserId) -> Result<Indexes> {
    Ok(Indexes { indexes: db.user(user).await?.policy().preferences.indexes.clone() })
}

pub async fn get_settings(db: &Db, user: &UserId) -> Result<SavedSettings> {
    let Preferences { context, collections, discovery, indexes, .. } =
        db.user(user).await?.policy().preferences.clone();
    Ok(SavedSettings { context, collections, discovery, indexes })
}

pub async fn edit_preferences(
    db: &Db,
    user: &UserId,
    claim: Option<Claim>,
    edit: impl FnOnce(&mut Preferences) -> Result<Packed> + Clone + Send + 'static,
) -> Result<Packed> {
    let user = db.user(user).await?;
    let lock = db.lock_writes(&user).await;
    let reply = save(db, &lock, claim, |_| true, |preferences, _| edit(preferences)).await;
    drop(lock);
    refresh_pending_work(db, &user).await.and(reply)
}

/// Commits edited preferences and puts them in force.
///
/// The index is rebuilt if the new policy indexes differently, and some row `is_affected` by that.
async fn save(
    db: &Db,
    lock: &WriteLock<'_>,
    claim: Option<Claim>,
    is_affected: impl Fn(&Row) -> bool + Send + 'static,
    edit: impl FnOnce(&mut Preferences, &mut Transaction<'_>) -> Result<Packed> + Clone + Send + 'static,
) -> Result<Packed> {
    let commit = |txn: &mut Transaction<'_>| {
        txn.once(claim, |txn| {
            let mut preferences = txn.policy().preferences.clone();
            let reply = edit(&mut preferences, txn)?;
            let bytes = frame::to_bytes(&preferences);
            if bytes.len() > limits::PREFERENCES_BYTES {
                return Err(Error::too_large(format!(
                    "a user's settings may take {} bytes in all",
                    limits::PREFERENCES_BYTES
                )));
            }
            txn.finish()?;
            let is_damaged = !txn.user_records().damaged(RecordKind::Preferences).is_empty();
            if preferences != txn.policy().preferences || is_damaged {
                let bytes = Some(bytes).filter(|_| preferences != Preferences::default());
                Policy::new(preferences, txn.policy().retention)?;
                txn.set_record(RecordKind::Preferences, numbered(0), bytes);
            }
            Ok(reply)
        })
    };
    let reply = lock.write(db.stores().home_position(), commit).await?;
    lock.adopt_preferences(is_affected).await?;
    Ok(reply)
}

/// Updates the user's pending work in every store, because new preferences may create background work.
pub async fn refresh_pending_work(db: &Db, user: &Arc<User>) -> Result<()> {
    for store in 0..db.stores().len() {
        let refresh = db.write(store, user, |txn| {
            if txn.policy().detects() {
                let last_turn =
                    txn.committed().all().filter(|row| row.tier == Tier::Session).map(|row| row.id).max();
                txn.edit_pending_work(move |pending_work| {
                    pending_work.last_turn = pending_work.last_turn.max(last_turn)
                });
            }
            Ok(())
        });
        refresh.await?;
    }
    Ok(())
}
