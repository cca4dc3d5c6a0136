//! The parts of a memory that decide whether it repeats another: its text and its data.

use memoryd_index::at_path;
use memoryd_protocol::{Content, Digest, Raw, Token};
use memoryd_records::{Policy, Record};

use super::sameness::is_same_finding;

/// Two discoveries are the same above this cosine, if either has no text to compare.
const SAME_VECTOR: f64 = 0.98;

pub struct Claim {
    pub text: Option<String>,
    /// The digest of its value, and of the parts of its `meta` that have a text index.
    data: Digest,
}

/// Whether an entry of a value only repeats one of the memory's own fields, as the clients' helpers make it do.
fn is_copy_of_field(content: &Content, name: Raw<'_>, value: Raw<'_>) -> bool {
    let own = match name.as_str() {
        Some("confidence") => return content.confidence.is_some(),
        Some("type") => content.category.as_deref(),
        _ => content.text.as_deref(),
    };
    own.is_some() && own == value.as_str()
}

/// Returns the digests of a value's entries in a fixed order, or of the whole value if it is not a map.
fn value_digests(content: &Content) -> Vec<Digest> {
    let Some(value) = &content.value else { return Vec::new() };
    if !matches!(value.raw().token(), Token::Map(_)) {
        return vec![Digest::of(value)];
    }
    let entries = value.raw().entries().filter(|&(name, value)| !is_copy_of_field(content, name, value));
    let mut digests: Vec<_> =
        entries.map(|(name, value)| Digest::of(&[name, value].map(Digest::of_raw))).collect();
    digests.sort_unstable_by_key(|digest| digest.bits());
    digests
}

impl Claim {
    pub fn of(record: &Record, policy: &Policy) -> Self {
        let memory = &record.memory;
        let meta_paths = policy.text_paths.iter().filter(|path| path.starts_with("meta"));
        let meta: Vec<_> = meta_paths.map(|path| at_path(memory, path).map(Digest::of_raw)).collect();
        let text = memory.content.searchable_text().map(String::from);
        Self {
            text: text.or_else(|| record.searched_text(policy).map(String::from)),
            data: Digest::of(&(value_digests(&memory.content), meta)),
        }
    }

    pub fn repeats(&self, earlier: &Self, cosine: Option<f64>) -> bool {
        self.data == earlier.data
            && match (&self.text, &earlier.text) {
                (Some(ours), Some(theirs)) => is_same_finding(ours, theirs),
                _ => cosine.is_some_and(|cosine| cosine >= SAME_VECTOR),
            }
    }
}
