//! Loads a tokenizer and a transformer from a model's folder, and runs them.

use std::path::Path;
use std::sync::Arc;

use rten::ThreadPool;
use tokenizers::Tokenizer;

use super::bert::{Bert, Config};
use super::error::failed;
use super::input::Input;
use super::onnx::Onnx;
use super::quantised::{self, Quantised};
use super::safetensors::Safetensors;
use super::workers::{Cores, Workers};
use crate::error::Error;
use crate::files;

/// The tokenizer needs about 100 bytes of RAM for each byte of input, so a text is tokenised in parts.
const PART_BYTES: usize = 4096;

/// Short texts run together, so that the weights are read from RAM once for this many tokens.
const BATCH_TOKENS: usize = 128;

enum Network {
    Onnx(Box<Onnx>),
    Bert(Box<Bert>),
}

#[derive(Default, serde::Deserialize)]
#[serde(default)]
struct Pooling {
    pooling_mode_cls_token: bool,
}

pub struct Transformer {
    network: Network,
    tokenizer: Tokenizer,
    /// The tokens that go before and after a text.
    pub special_tokens: [u32; 2],
    /// Whether a text's vector is its first token's, rather than the mean of all.
    pub uses_cls_pooling: bool,
    workers: Workers,
}

impl Transformer {
    pub fn load(folder: &Path, is_default: bool) -> Result<Self, Error> {
        let weights = files::weights_in(folder)?;
        let path = folder.join(files::TOKENIZER);
        let mut tokenizer = Tokenizer::from_file(&path).map_err(|error| files::error_at(&path, error))?;
        tokenizer.with_padding(None).with_truncation(None).map_err(failed)?;
        // A literal `[SEP]` in a text must not become the special token.
        tokenizer.set_encode_special_tokens(true);
        let special_tokens = tokenizer.encode_fast("", true).map_err(failed)?.get_ids().try_into();
        let special_tokens = special_tokens
            .map_err(|_| files::error_at(&path, "it does not mark a text's start and end, as BERT does"))?;

        let pooling = folder.join(files::POOLING);
        let pooling: Pooling =
            if pooling.exists() { files::read_json(&pooling)? } else { Pooling::default() };
        let network = if is_default {
            Network::Bert(
                Bert::load(Box::new(Quantised::open(&folder.join(files::WEIGHTS[0]))?), quantised::config())?
                    .into(),
            )
        } else if weights.ends_with(files::SAFETENSORS) {
            let config = Config::read(folder)?;
            Network::Bert(Bert::load(Box::new(Safetensors::open(&weights)?), config)?.into())
        } else {
            Network::Onnx(Onnx::load(&weights)?.into())
        };
        Ok(Self {
            network,
            tokenizer,
            special_tokens,
            uses_cls_pooling: pooling.pooling_mode_cls_token,
            workers: Workers::start(),
        })
    }

    /// Whether the vocabulary is that of the English BERT, which most small English models share.
    pub fn has_english_vocabulary(&self) -> bool {
        self.tokenizer.token_to_id("the") == Some(1996)
    }

    pub fn tokens(&self, mut text: &str) -> Result<Vec<u32>, Error> {
        let mut tokens = Vec::new();
        while !text.is_empty() {
            let end = text.floor_char_boundary(PART_BYTES);
            let last_space = text[..end].rfind(char::is_whitespace).filter(|&at| at > 0 && end < text.len());
            let (part, rest) = text.split_at(last_space.unwrap_or(end));
            tokens.extend(self.tokenizer.encode_fast(part, false).map_err(failed)?.get_ids());
            text = rest;
        }
        Ok(tokens)
    }

    /// Returns the first `limit` tokens of `text`.
    pub fn first_tokens(&self, text: &str, limit: usize) -> Result<Vec<u32>, Error> {
        let mut tokens = self.tokens(&text[..text.floor_char_boundary(PART_BYTES)])?;
        tokens.truncate(limit);
        Ok(tokens)
    }

    /// Returns the vectors of all tokens, concatenated. A cross-encoder returns one score instead.
    pub fn run(&self, input: Input<'_>) -> Result<Vec<f32>, Error> {
        let outputs =
            self.workers.run_request(input.tokens.len(), |threads| self.run_batch(&[input], threads));
        Ok(outputs?.pop().unwrap_or_default())
    }

    /// Like [`Self::run`], at low priority. No input's result depends on the others.
    pub fn run_backlog(&self, inputs: &[Input<'_>], cores: Cores) -> Result<Vec<Vec<f32>>, Error> {
        let batches = batches_of(inputs, cores.threads());
        let outputs =
            self.workers.run_backlog(&batches, cores, |batch, thread| self.run_batch(batch, thread));
        Ok(outputs.into_iter().collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect())
    }

    fn run_batch(&self, inputs: &[Input<'_>], threads: &Arc<ThreadPool>) -> Result<Vec<Vec<f32>>, Error> {
        match &self.network {
            Network::Onnx(onnx) => inputs.iter().map(|input| onnx.run(input, threads)).collect(),
            Network::Bert(bert) => threads.run(|| bert.run(inputs)),
        }
    }
}

/// Divides inputs into runs of at most [`BATCH_TOKENS`]. A longer input is a batch by itself.
///
/// The last batches are smaller, so that the threads finish at about the same time.
fn batches_of<'a, 'b>(mut inputs: &'a [Input<'b>], threads: usize) -> Vec<&'a [Input<'b>]> {
    let mut left: usize = inputs.iter().map(|input| input.tokens.len()).sum();
    let mut batches = Vec::new();
    while !inputs.is_empty() {
        let limit = (left / threads).clamp(BATCH_TOKENS / 4, BATCH_TOKENS);
        let ends = inputs.iter().scan(0, |end, input| {
            *end += input.tokens.len();
            Some(*end)
        });
        let batch;
        (batch, inputs) = inputs.split_at(ends.take_while(|&end| end <= limit).count().max(1));
        left -= batch.iter().map(|input| input.tokens.len()).sum::<usize>();
        batches.push(batch);
    }
    batches
}
