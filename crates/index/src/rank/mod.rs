//! Ranks memories against a query. Start at [`crate::Index::shortlist`].

mod pool;
mod relevance;
mod search_request;
mod shortlist;

pub use self::relevance::apply_recency;
pub use self::search_request::SearchRequest;
pub use self::shortlist::Candidate;
