//! Embeds with a sentence model that runs in process.

use std::ops::Range;

use crate::embedder::{Embedder, Pieces, State, normalised};
use crate::error::Error;
use crate::local::LocalModel;
use crate::network::{Cores, Input, Transformer, failed};
use crate::prefixes::Prefixes;
use crate::source::Source;

/// With its two special tokens, a piece has the 128 tokens that small sentence models are trained on.
const PIECE_TOKENS: usize = 126;
/// Pieces overlap, so that a sentence that is cut at the end of one piece is whole in the next.
const OVERLAP_TOKENS: usize = 30;
/// A piece is located to within about this many bytes.
const LOCATION_BYTES: usize = 64;
/// A thread takes this many short texts at a time, or this many pieces of longer ones.
const TEXTS_PER_THREAD: usize = 32;
const PREFIX_TOKENS: usize = 64;
/// A model that outputs fewer numbers than this for each token is a classifier.
const MIN_DIMENSIONS: usize = 8;

pub struct LocalEmbedder {
    name: String,
    model: LocalModel,
    prefixes: Prefixes,
}

impl LocalEmbedder {
    pub fn start(source: Source, prefixes: Prefixes) -> Result<Self, Error> {
        Ok(Self { name: prefixes.model_name(&source.name()?), model: LocalModel::start(source), prefixes })
    }
}

fn with_special_tokens(model: &Transformer, prefix: &[u32], piece: &[u32]) -> Vec<u32> {
    let [first, last] = model.special_tokens;
    [&[first], prefix, piece, &[last]].concat()
}

fn input_of(tokens: &[u32]) -> Input<'_> {
    Input { tokens, second_start: tokens.len() }
}

fn pooled(model: &Transformer, tokens: &[u32], states: &[f32]) -> Result<Vec<f32>, Error> {
    let mut sum = vec![0.0; states.len() / tokens.len()];
    if sum.len() < MIN_DIMENSIONS {
        return Err(failed("it is not an embedding model"));
    }
    for token in states.chunks_exact(sum.len()).take(if model.uses_cls_pooling { 1 } else { tokens.len() }) {
        sum.iter_mut().zip(token).for_each(|(total, component)| *total += component);
    }
    normalised(&sum).ok_or_else(|| failed("it returned a vector whose length is zero or not finite"))
}

impl Embedder for LocalEmbedder {
    fn name(&self) -> &str {
        &self.name
    }

    fn state(&self) -> State {
        self.model.state()
    }

    fn mb_to_load(&self) -> u64 {
        self.model.mb_to_load()
    }

    fn is_english_only(&self) -> bool {
        self.model.is_english_only()
    }

    fn warm_up(&self) {
        self.model.get().ok();
    }

    fn batch_size(&self, cores: Cores) -> usize {
        TEXTS_PER_THREAD * cores.threads()
    }

    fn embed_query(&self, query: &str) -> Result<Vec<f32>, Error> {
        let model = self.model.get()?;
        let prefix = model.first_tokens(&self.prefixes.query, PREFIX_TOKENS)?;
        let tokens = with_special_tokens(model, &prefix, &model.first_tokens(query, PIECE_TOKENS)?);
        pooled(model, &tokens, &model.run(input_of(&tokens))?)
    }

    fn locate_piece(&self, text: &str, piece: usize) -> Option<Range<usize>> {
        let model = self.model.get().ok()?;
        let first_token = piece * (PIECE_TOKENS - OVERLAP_TOKENS);
        let (mut tokens, mut start, mut end) = (0, 0, 0);
        while tokens < first_token + PIECE_TOKENS && end < text.len() {
            if tokens <= first_token {
                start = end;
            }
            let rest = &text[end..];
            let least = rest.ceil_char_boundary(LOCATION_BYTES);
            let most = rest.ceil_char_boundary(4 * LOCATION_BYTES);
            let length = rest[least..most].find(char::is_whitespace).map_or(most, |at| least + at);
            tokens += model.tokens(&rest[..length]).ok()?.len();
            end += length;
        }
        Some(start..end)
    }

    fn embed_documents<'a>(&'a self, texts: &'a [&'a str], cores: Cores) -> Result<Pieces<'a>, Error> {
        let model = self.model.get()?;
        let prefix = model.first_tokens(&self.prefixes.document, PREFIX_TOKENS)?;
        let texts = texts.iter().map(|text| model.tokens(text)).collect::<Result<Vec<_>, _>>()?;
        let mut pieces = texts.into_iter().enumerate().flat_map(move |(position, tokens)| {
            let starts = (0..tokens.len().saturating_sub(OVERLAP_TOKENS).max(1))
                .step_by(PIECE_TOKENS - OVERLAP_TOKENS);
            let pieces = starts.map(|start| &tokens[start..tokens.len().min(start + PIECE_TOKENS)]);
            pieces.map(|piece| (position, with_special_tokens(model, &prefix, piece))).collect::<Vec<_>>()
        });
        let batches =
            std::iter::repeat_with(move || pieces.by_ref().take(self.batch_size(cores)).collect::<Vec<_>>());
        Ok(Box::new(batches.take_while(|batch| !batch.is_empty()).flat_map(move |batch| {
            let inputs: Vec<_> = batch.iter().map(|(_, tokens)| input_of(tokens)).collect();
            let finish = |((position, tokens), states): (&(usize, Vec<u32>), Vec<f32>)| {
                Ok((*position, Some(pooled(model, tokens, &states)?)))
            };
            match model.run_backlog(&inputs, cores) {
                Ok(outputs) => batch.iter().zip(outputs).map(finish).collect(),
                Err(error) => vec![Err(error)],
            }
        })))
    }
}
