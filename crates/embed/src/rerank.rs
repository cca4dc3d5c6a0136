//! Scores a text against a query with a cross-encoder, which reads both together.

use std::sync::OnceLock;

use crate::error::Error;
use crate::local::LocalModel;
use crate::network::{Input, failed};
use crate::source::Source;

pub const DEFAULT_RERANKER: &str = "cross-encoder/ms-marco-MiniLM-L6-v2";

const QUERY_TOKENS: usize = 64;
const TEXT_TOKENS: usize = 384;

/// The model is not downloaded or loaded until its first use.
pub struct Reranker {
    source: Source,
    model: OnceLock<LocalModel>,
}

impl Reranker {
    pub fn new(source: Source) -> Self {
        Self { source, model: OnceLock::new() }
    }

    /// Returns the log-odds that `text` answers `query`.
    pub fn score(&self, query: &str, text: &str) -> Result<f32, Error> {
        let model = self.model.get_or_init(|| LocalModel::start(self.source.clone())).get()?;
        let [first, last] = model.special_tokens;
        let query = model.first_tokens(query, QUERY_TOKENS)?;
        let tokens = [&[first], &*query, &[last], &*model.first_tokens(text, TEXT_TOKENS)?, &[last]].concat();
        match model.run(Input { tokens: &tokens, second_start: query.len() + 2 })?[..] {
            [odds] if odds.is_finite() => Ok(odds),
            _ => Err(failed("it is not a cross-encoder")),
        }
    }
}
