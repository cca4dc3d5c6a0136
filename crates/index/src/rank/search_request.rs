//! The input of a search.

use crate::{Period, Query, SpaceId};

/// What a search looks for.
#[derive(Default)]
pub struct SearchRequest {
    pub query: Option<Query>,
    /// Text that the query refers to. Its words count for less than the query's.
    pub background: Option<Query>,
    pub period: Option<Period>,
    /// A vector of unit length, and the space to compare it in.
    pub vector: Option<(SpaceId, Vec<f64>)>,
    /// Whether to rank by the cosine alone. Keywords are then used only for memories that are not embedded
    /// yet.
    pub is_semantic: bool,
    /// Whether the vector's model reads only English, so that its cosine means nothing for other memories.
    pub is_english_only: bool,
    /// Whether the search answers a question. Copies then share one place, and later memories come with a hit.
    pub answers_question: bool,
    /// Whether to score every memory and list all that have a vector, instead of trusting the codes.
    pub exact: bool,
    /// Whether to leave out common words that add little, and all but a few near ties. Such a search finds close
    /// matches in about the same time however many memories are alike.
    pub is_rough: bool,
}
