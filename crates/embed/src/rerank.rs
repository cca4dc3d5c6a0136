//! A cross-encoder, which reads a query and a text together.

use std::sync::OnceLock;

use crate::local::LocalModel;
use crate::network::{Input, Lane, failed};
use crate::{Error, Source};

pub const DEFAULT_RERANKER: &str = "cross-encoder/ms-marco-MiniLM-L6-v2";

const QUERY_TOKENS: usize = 64;
const TEXT_TOKENS: usize = 384;

/// Nothing is downloaded or loaded until its first use.
pub struct Reranker {
    source: Source,
    model: OnceLock<LocalModel>,
}

impl Reranker {
    pub fn new(source: Source) -> Self {
        Self { source, model: OnceLock::new() }
    }

    /// The log-odds that `text` answers `query`.
    pub fn judge(&self, query: &str, text: &str) -> Result<f32, Error> {
        let model = self.model.get_or_init(|| LocalModel::start(self.source.clone())).get()?;
        let ([first, last], query) = (model.markers, model.opening(query, QUERY_TOKENS)?);
        let tokens = [&[first], &*query, &[last], &*model.opening(text, TEXT_TOKENS)?, &[last]].concat();
        match model.run(&Input { tokens: &tokens, second_part: query.len() + 2 }, Lane::Request)?[..] {
            [odds] if odds.is_finite() => Ok(odds),
            _ => Err(failed("it is not a cross-encoder")),
        }
    }
}
