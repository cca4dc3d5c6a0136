//! Ranks memories against a query. Start at [`crate::Index::shortlist`].

mod pool;
mod probe;
mod relevance;
mod shortlist;

pub use self::probe::SearchRequest;
pub use self::relevance::apply_recency;
pub use self::shortlist::Candidate;
