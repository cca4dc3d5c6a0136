//! A user's settings for collections, discoveries and indexes.

use crate::{ContextOptions, Error, Member, Meta, Name, Result, Tier, arguments, limits, reply, text_enum};

text_enum! {
    pub enum Evict {
        Oldest = "oldest",
        LeastUsed = "least_used",
        LeastImportant = "least_important",
    }
}

arguments! {
    /// A setting that is not given stays unchanged. A limit of 0 removes that limit.
    #[derive(Default)]
    pub struct ConfigureCollection {
        pub tier: Option<Tier>,
        pub collection: Option<Name>,
        pub max_items: Option<u64>,
        pub max_bytes: Option<u64>,
        pub max_age_ms: Option<u64>,
        pub evict: Option<Evict>,
        pub searchable: Option<bool>,
        /// Resets each setting that is not given to its default.
        pub reset: Option<bool>,
        pub request_key: Option<Name>,
    }
}

reply! {
    pub struct CollectionSettings {
        pub tier: Tier,
        pub collection: Name,
        pub max_items: Option<u64>,
        pub max_bytes: Option<u64>,
        pub max_age_ms: Option<u64>,
        pub evict: Evict,
        pub searchable: bool,
    }
}

arguments! {
    /// A kind of finding to detect in conversations.
    pub struct Category checked by Category::check {
        pub name: Name,
        pub description: String,
        pub examples: Vec<String>,
    }
}

impl Category {
    fn check(&self) -> Result<()> {
        if !(1..=limits::CATEGORY_EXAMPLES).contains(&self.examples.len()) {
            let error = if self.examples.is_empty() { Error::invalid } else { Error::too_large };
            return Err(error(format!("`examples` must have 1 to {} texts", limits::CATEGORY_EXAMPLES)));
        }
        Ok(())
    }
}

arguments! {
    /// A setting that is not given stays unchanged.
    #[derive(Default)]
    pub struct ConfigureDiscovery checked by ConfigureDiscovery::check {
        pub min_confidence: Option<f64>,
        /// The categories that are allowed. An empty list allows any.
        pub categories: Option<Vec<Name>>,
        /// A JSON Schema for the `value` of each category that has one.
        pub schemas: Option<Meta>,
        /// A collection, of any tier, whose memories count as known.
        pub reference_collection: Option<Name>,
        /// Turns detection on. An empty list turns it off.
        pub detect: Option<Vec<Category>>,
        /// Resets each setting that is not given to its default.
        pub reset: Option<bool>,
        pub request_key: Option<Name>,
    }
}

impl ConfigureDiscovery {
    fn check(&self) -> Result<()> {
        if self.min_confidence.is_some_and(|least| !(0.0..=1.0).contains(&least)) {
            return Err(Error::invalid("`min_confidence` must be from 0 to 1"));
        }
        if self.detect.as_ref().is_some_and(|detect| detect.len() > limits::CATEGORIES) {
            return Err(Error::too_large(format!(
                "`detect` exceeds the limit of {} categories",
                limits::CATEGORIES
            )));
        }
        Ok(())
    }
}

reply! {
    pub struct DiscoveryRules {
        pub min_confidence: f64,
        pub categories: Vec<Name>,
        pub schemas: Option<Meta>,
        pub reference_collection: Option<Name>,
        pub detect: Vec<Category>,
    }
}

impl Default for DiscoveryRules {
    fn default() -> Self {
        Self {
            min_confidence: 0.7,
            categories: vec![],
            schemas: None,
            reference_collection: None,
            detect: vec![],
        }
    }
}

text_enum! {
    pub enum IndexType {
        /// Speeds up filters on the path.
        Field = "field",
        /// Makes the text at the path searchable.
        Text = "text",
    }
}

fn check_path(path: &str) -> Result<()> {
    if !matches!(path.split('.').next(), Some("meta" | "value")) {
        return Err(Error::invalid("`path` must be within `meta` or `value`, like meta.topic"));
    }
    Ok(())
}

arguments! {
    pub struct CreateIndex checked by CreateIndex::check {
        pub path: Name,
        pub r#type: Option<IndexType>,
        pub request_key: Option<Name>,
    }
}

impl CreateIndex {
    fn check(&self) -> Result<()> {
        check_path(&self.path)
    }
}

arguments! {
    pub struct DropIndex {
        pub path: Name,
        /// If this is not given, both types of index are dropped.
        pub r#type: Option<IndexType>,
        pub request_key: Option<Name>,
    }
}

arguments! {
    #[derive(Default)]
    pub struct ListIndexes {}
}

reply! {
    pub struct IndexInfo {
        pub path: Name,
        pub r#type: IndexType,
    }
}

reply! {
    pub struct Indexes {
        pub indexes: Vec<IndexInfo>,
    }
}

arguments! {
    #[derive(Default)]
    pub struct GetSettings {}
}

reply! {
    #[derive(Default)]
    pub struct SavedSettings {
        /// Only the options that the user has saved.
        pub context: ContextOptions,
        /// The collections whose settings differ from the default.
        pub collections: Vec<CollectionSettings>,
        pub discovery: DiscoveryRules,
        pub indexes: Vec<IndexInfo>,
    }
}
