//! Counts tokens as a model does.

use std::sync::OnceLock;

use memoryd_protocol::{ContextOptions, Tokenizer, limits};
use tiktoken_rs::CoreBPE;

/// The RAM that the larger vocabulary needs.
pub const MB_TO_LOAD: u64 = 50;

fn slot(options: &ContextOptions) -> (&'static OnceLock<&'static CoreBPE>, fn() -> &'static CoreBPE) {
    static LOADED: [OnceLock<&CoreBPE>; 2] = [const { OnceLock::new() }; 2];
    match options.tokenizer {
        Some(Tokenizer::Cl100k) => (&LOADED[0], tiktoken_rs::cl100k_base_singleton),
        _ => (&LOADED[1], tiktoken_rs::o200k_base_singleton),
    }
}

pub fn is_loaded(options: &ContextOptions) -> bool {
    slot(options).0.get().is_some()
}

pub struct Counter {
    tokenizer: &'static CoreBPE,
    pub budget: usize,
}

impl Counter {
    pub fn new(options: &ContextOptions) -> Self {
        let (loaded, load) = slot(options);
        Self { tokenizer: loaded.get_or_init(load), budget: options.max_tokens.unwrap_or(0) as usize }
    }

    /// Lines can be counted separately, because each ends in a line feed and the next starts with `#` or `-`,
    /// so no token spans two. The spelling of a special token counts as plain text.
    pub fn tokens(&self, text: &str) -> usize {
        self.tokenizer.encode_ordinary(text).len()
    }

    /// Very long tokens cost extra, which keeps the whole context within the size limit of a text.
    pub fn cost(&self, text: &str) -> usize {
        self.tokens(text).max((text.len() * self.budget).div_ceil(limits::TEXT_BYTES))
    }
}
