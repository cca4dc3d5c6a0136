//! Loads a user from their snapshot if it is usable, and otherwise from their records.

use memoryd_protocol::{Result, UserId};
use memoryd_records::Stores;

use super::rebuild::build_index;
use super::snapshot::{LoadedIndex, restore_snapshot};
use super::usage::Usage;
use super::user::User;
use crate::settings::Settings;

/// No write of this daemon's to the user may be under way.
pub(crate) fn load_user(stores: &Stores, settings: &Settings, id: UserId) -> Result<User> {
    stores.iter().for_each(|store| store.recover_pending_work(&id));
    let policy = stores.read_policy(&id, settings.config().values.retention)?;
    let model = settings.model_name();
    let restored = restore_snapshot(stores, model, &id, &policy).unwrap_or_else(|error| {
        tracing::warn!(%error, "an index snapshot cannot be used, so the index is built from the records");
        None
    });
    let loaded = match restored {
        Some(restored) => restored,
        None => {
            let key_generation = stores.home().user_records(&id).keys.generation();
            let index = build_index(stores, model, &id, &policy)?;
            LoadedIndex { unsaved: index.table().stored() as u64, index, key_generation }
        }
    };
    let usage = Usage::read(stores.home().user_records(&id), loaded.index.table());
    Ok(User::new(id, loaded, policy, usage))
}
