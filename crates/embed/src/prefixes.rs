//! The prefixes that a model expects before queries and documents.

use sha2::{Digest, Sha256};

/// Some models expect a prefix before each text, such as `query: ` and `passage: `.
#[derive(Clone, Default)]
pub struct Prefixes {
    pub query: String,
    pub document: String,
}

impl Prefixes {
    /// Adds the document prefix's hash to the model's name, since vectors with different prefixes are not
    /// comparable.
    pub(crate) fn model_name(&self, model: &str) -> String {
        match self.document.as_str() {
            "" => model.into(),
            prefix => format!("{model}+{}", hex::encode(&Sha256::digest(prefix)[..4])),
        }
    }
}
