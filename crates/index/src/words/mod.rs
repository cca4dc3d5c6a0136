//! Keyword search: texts are split into terms, indexed by passage, and scored by BM25.

mod bm25;
pub mod english;
mod excerpt;
mod keyword_index;
mod language;
mod literals;
mod postings;
mod profile;
mod query;
mod script;
mod segment;
mod stem_cache;
mod terms;

pub use self::bm25::Bm25Scores;
pub use self::excerpt::Excerpt;
pub use self::keyword_index::{KeywordIndex, PostingList, SavedKeywords};
pub use self::language::is_not_english;
pub use self::literals::form_weights;
pub use self::query::Query;
pub use self::terms::{MENTIONS_TIME, Terms};
