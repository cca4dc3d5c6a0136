//! Runs a BERT-style sentence model on rten.

use std::fmt::Display;
use std::sync::Arc;

use rten::{Model, ModelOptions, RunOptions, ThreadPool};
use rten_tensor::NdTensor;
use rten_tensor::prelude::*;
use tokenizers::Tokenizer;

use crate::{Error, Pieces};

/// With its two markers, a piece has the 128 tokens that the model was trained on.
const PIECE_TOKENS: usize = 126;
/// A sentence cut by one piece's end is whole in the next.
const OVERLAP_TOKENS: usize = 30;
/// The tokenizer needs about 100 bytes for each one that it is given, so it gets a text in parts.
const PART_BYTES: usize = 4096;

fn failed(error: impl Display) -> Error {
    Error(format!("the model failed: {error}"))
}

pub struct Transformer {
    model: Model,
    tokenizer: Tokenizer,
    /// The tokens that go before and after a piece.
    markers: [u32; 2],
    /// Queries have threads of their own, so that they never queue behind the backlog.
    query_threads: Arc<ThreadPool>,
    document_threads: Arc<ThreadPool>,
}

impl Transformer {
    pub fn load(weights: Vec<u8>, tokenizer: &[u8]) -> Result<Self, Error> {
        let mut tokenizer = Tokenizer::from_bytes(tokenizer).map_err(failed)?;
        tokenizer.with_padding(None).with_truncation(None).map_err(failed)?;
        // A text that spells `[SEP]` is only text.
        tokenizer.set_encode_special_tokens(true);
        let markers =
            tokenizer.encode_fast("", true).map_err(failed)?.get_ids().try_into().map_err(failed)?;
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let threads = || Arc::new(ThreadPool::with_num_threads((cores / 2).clamp(1, 4)));
        let model = ModelOptions::with_all_ops().prepack_weights(true).load(weights).map_err(failed)?;
        Ok(Self { model, tokenizer, markers, query_threads: threads(), document_threads: threads() })
    }

    pub fn embed_query(&self, query: &str) -> Result<Vec<f32>, Error> {
        let tokens = self.tokens(&query[..query.floor_char_boundary(PART_BYTES)])?;
        self.embed(&tokens[..tokens.len().min(PIECE_TOKENS)], &self.query_threads)
    }

    pub fn embed_document(&self, text: &str) -> Result<Pieces<'_>, Error> {
        let tokens = self.tokens(text)?;
        let starts =
            (0..tokens.len().saturating_sub(OVERLAP_TOKENS).max(1)).step_by(PIECE_TOKENS - OVERLAP_TOKENS);
        Ok(Box::new(starts.map(move |start| {
            self.embed(&tokens[start..tokens.len().min(start + PIECE_TOKENS)], &self.document_threads)
        })))
    }

    fn tokens(&self, mut text: &str) -> Result<Vec<u32>, Error> {
        let mut tokens = Vec::new();
        while !text.is_empty() {
            let most = text.floor_char_boundary(PART_BYTES);
            let last_space =
                text[..most].rfind(char::is_whitespace).filter(|&at| at > 0 && most < text.len());
            let (part, rest) = text.split_at(last_space.unwrap_or(most));
            tokens.extend(self.tokenizer.encode_fast(part, false).map_err(failed)?.get_ids());
            text = rest;
        }
        Ok(tokens)
    }

    /// The mean of the tokens' vectors, at unit length.
    fn embed(&self, tokens: &[u32], threads: &Arc<ThreadPool>) -> Result<Vec<f32>, Error> {
        let [first, last] = self.markers;
        let ids: Vec<i32> = [&[first], tokens, &[last]].concat().into_iter().map(|id| id as i32).collect();
        let shape = [1, ids.len()];
        let node = |name| self.model.node_id(name).map_err(failed);
        let inputs = vec![
            (node("input_ids")?, NdTensor::from_data(shape, ids).into()),
            (node("attention_mask")?, NdTensor::full(shape, 1i32).into()),
            (node("token_type_ids")?, NdTensor::full(shape, 0i32).into()),
        ];
        let options = RunOptions::default().with_thread_pool(Some(Arc::clone(threads)));
        let [states] =
            self.model.run_n(inputs, [node("last_hidden_state")?], Some(options)).map_err(failed)?;
        let states: NdTensor<f32, 3> = states.try_into().map_err(failed)?;

        let mut sum = vec![0.0; states.size(2)];
        for token in states.to_slice().chunks_exact(sum.len()) {
            sum.iter_mut().zip(token).for_each(|(total, component)| *total += component);
        }
        let length = sum.iter().map(|x| x * x).sum::<f32>().sqrt();
        Ok(sum.into_iter().map(|x| x / length).collect())
    }
}
