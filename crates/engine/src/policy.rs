//! What a user has set, joined with the daemon's retention: all that decides how their memories are kept.

use std::sync::OnceLock;

use foldhash::HashMap;
use memoryd_protocol::{
    CollectionSettings, ContextOptions, Digest, DiscoveryRules, Evict, IndexInfo, IndexType, Millis, Name,
    Result, Tier, reply,
};

use crate::config::Retention;
use crate::discovery::{Detector, Rules};

const WORKING_ITEMS: u64 = 1000;

reply! {
    /// As it is stored.
    #[derive(Default)]
    pub struct Preferences {
        pub context: ContextOptions,
        /// Those that differ from the default.
        pub collections: Vec<CollectionSettings>,
        pub discovery: DiscoveryRules,
        pub indexes: Vec<IndexInfo>,
        /// When a `max_age_ms` was last changed. What that hid is kept for a while after.
        pub ages_changed_at: Millis,
    }
}

pub fn default_settings(tier: Tier, collection: &Name) -> CollectionSettings {
    let is_working = tier == Tier::Working;
    CollectionSettings {
        tier,
        collection: collection.clone(),
        max_items: is_working.then_some(WORKING_ITEMS),
        max_bytes: None,
        max_age_ms: None,
        evict: if is_working { Evict::LeastUsed } else { Evict::Oldest },
        searchable: true,
    }
}

pub struct Policy {
    pub preferences: Preferences,
    pub retention: Retention,
    pub retention_digest: Digest,
    pub rules: Rules,
    /// Made at its first use, since that takes the model.
    pub detector: OnceLock<Detector>,
    pub field_paths: Vec<Name>,
    pub text_paths: Vec<Name>,
    /// Of all that goes into an index. Under another shape the index must be built again.
    pub shape: Digest,
    collections: HashMap<(Tier, Name), CollectionSettings>,
}

impl Policy {
    pub fn new(preferences: Preferences, retention: Retention) -> Result<Self> {
        let paths = |wanted| {
            preferences
                .indexes
                .iter()
                .filter(move |index| index.r#type == wanted)
                .map(|index| index.path.clone())
        };
        let indexed = preferences
            .collections
            .iter()
            .filter(|settings| settings.max_age_ms.is_some() || !settings.searchable);
        let indexed: Vec<_> =
            indexed.map(|it| (it.tier, &it.collection, it.max_age_ms, it.searchable)).collect();
        Ok(Self {
            retention,
            retention_digest: Digest::of(&retention),
            rules: Rules::new(&preferences.discovery)?,
            detector: OnceLock::new(),
            field_paths: paths(IndexType::Field).collect(),
            text_paths: paths(IndexType::Text).collect(),
            shape: Digest::of(&(retention, indexed, &preferences.indexes)),
            collections: preferences
                .collections
                .iter()
                .map(|it| ((it.tier, it.collection.clone()), it.clone()))
                .collect(),
            preferences,
        })
    }

    pub fn collection(&self, tier: Tier, collection: &Name) -> CollectionSettings {
        self.collections
            .get(&(tier, collection.clone()))
            .cloned()
            .unwrap_or_else(|| default_settings(tier, collection))
    }

    /// Whether indexing a memory takes its value, however large.
    pub fn indexes_values(&self) -> bool {
        self.preferences.indexes.iter().any(|index| index.path.starts_with("value"))
    }

    pub fn detects(&self) -> bool {
        !self.preferences.discovery.detect.is_empty()
    }
}
