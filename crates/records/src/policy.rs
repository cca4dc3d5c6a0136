//! A user's preferences together with the daemon's retention, which decide how their memories are kept.

use foldhash::HashMap;
use memoryd_protocol::{
    CollectionSettings, ContextOptions, Digest, DiscoveryRules, Evict, IndexInfo, IndexType, Millis, Name,
    Project, Result, Tier, reply,
};

use crate::config::Retention;
use crate::rules::Rules;

const WORKING_ITEMS: u64 = 1000;

reply! {
    /// A user's settings, in their stored form.
    #[derive(Default)]
    pub struct Preferences {
        pub context: ContextOptions,
        /// The collections whose settings differ from the default.
        pub collections: Vec<CollectionSettings>,
        pub discovery: DiscoveryRules,
        pub indexes: Vec<IndexInfo>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub projects: Option<Vec<Project>>,
        /// The last time that a `max_age_ms` was changed. The memories that this hid get a grace period from
        /// then.
        pub ages_changed_at: Millis,
    }
}

impl Preferences {
    pub fn projects(&self) -> &[Project] {
        self.projects.as_deref().unwrap_or_default()
    }

    /// Keeps the projects that say more than their collection's name does.
    pub fn set_projects(&mut self, mut projects: Vec<Project>) {
        projects.retain(|project| *project != Project::named(&project.name));
        self.projects = Some(projects).filter(|projects| !projects.is_empty());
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

    pub field_paths: Vec<Name>,
    pub text_paths: Vec<Name>,
    /// The digest of every setting that affects the index. If it changes, the index must be rebuilt.
    pub index_digest: Digest,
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

            field_paths: paths(IndexType::Field).collect(),
            text_paths: paths(IndexType::Text).collect(),
            index_digest: Digest::of(&(retention, indexed, &preferences.indexes)),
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

    /// Returns whether indexing a memory needs its value, even a large one.
    pub fn indexes_values(&self) -> bool {
        self.preferences.indexes.iter().any(|index| index.path.starts_with("value"))
    }

    pub fn detects(&self) -> bool {
        !self.preferences.discovery.detect.is_empty()
    }
}
