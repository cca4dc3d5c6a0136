//! Ranks memories against a query. Start at [`crate::Index::shortlist`].

mod pool;
mod probe;
mod relevance;
mod shortlist;

pub use self::probe::Probe;
pub use self::relevance::weigh;
pub use self::shortlist::Candidate;
