//! Ranks memories against a query. Start at [`crate::Index::shortlist`].

mod copies;
mod later;
mod pool;
mod relevance;
mod search_request;
mod shortlist;
mod threshold;

pub use self::later::{Later, Relation};
pub use self::relevance::apply_recency;
pub use self::search_request::SearchRequest;
pub use self::shortlist::Candidate;
pub use self::threshold::{LEAST_RELEVANT, chance_score};
