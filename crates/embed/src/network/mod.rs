//! A tokenizer and a transformer, from a model's folder.

mod bert;
mod linear;
mod onnx;
mod quantised;
mod safetensors;

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use rten::ThreadPool;
use tokenizers::Tokenizer;

use self::bert::{Bert, Config};
use self::onnx::Onnx;
use self::quantised::Quantised;
use self::safetensors::Safetensors;
use crate::{Error, files};

/// The tokenizer needs about 100 bytes for each one that it is given, so it gets a text in parts.
pub const PART_BYTES: usize = 4096;

/// A small model gains little from more.
const MOST_THREADS: usize = 4;

pub fn failed(error: impl Display) -> Error {
    Error(format!("the model failed: {error}"))
}

/// Which threads do the work. Requests have their own, so that they never queue behind the backlog.
#[derive(Clone, Copy)]
pub enum Lane {
    Request,
    Background,
}

/// Tokens, of which those from `second_part` on are the second text of a pair.
pub struct Input<'a> {
    pub tokens: &'a [u32],
    pub second_part: usize,
}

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
    pub markers: [u32; 2],
    /// Whether a text's vector is its first token's, rather than the mean of all.
    pub pools_first: bool,
    threads: [Arc<ThreadPool>; 2],
}

/// On Linux a thread has a priority of its own, which those that it starts inherit.
fn pool_at_low_priority(threads: usize) -> ThreadPool {
    let start = move || {
        #[cfg(target_os = "linux")]
        rustix::process::nice(15).ok();
        ThreadPool::with_num_threads(threads)
    };
    std::thread::spawn(start).join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

impl Transformer {
    pub fn load(folder: &Path, is_default: bool) -> Result<Self, Error> {
        let (weights, path) = (files::weights_in(folder)?, folder.join(files::TOKENIZER));
        let mut tokenizer = Tokenizer::from_file(&path).map_err(|error| files::at(&path, error))?;
        tokenizer.with_padding(None).with_truncation(None).map_err(failed)?;
        // A text that spells `[SEP]` is only text.
        tokenizer.set_encode_special_tokens(true);
        let markers = tokenizer.encode_fast("", true).map_err(failed)?.get_ids().try_into();
        let markers =
            markers.map_err(|_| files::at(&path, "it does not mark a text's start and end, as BERT does"))?;

        let pooling = folder.join(files::POOLING);
        let pooling: Pooling =
            if pooling.exists() { files::read_json(&pooling)? } else { Pooling::default() };
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let [all, half] = [cores, cores / 2].map(|count| count.clamp(1, MOST_THREADS));
        let threads = [ThreadPool::with_num_threads(all), pool_at_low_priority(half)].map(Arc::new);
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
        Ok(Self { network, tokenizer, markers, pools_first: pooling.pooling_mode_cls_token, threads })
    }

    pub fn tokens(&self, mut text: &str) -> Result<Vec<u32>, Error> {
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

    /// The first `most` tokens of `text`.
    pub fn opening(&self, text: &str, most: usize) -> Result<Vec<u32>, Error> {
        let mut tokens = self.tokens(&text[..text.floor_char_boundary(PART_BYTES)])?;
        tokens.truncate(most);
        Ok(tokens)
    }

    /// Each token's vector, one after another; or from a cross-encoder, one score.
    pub fn run(&self, input: &Input<'_>, lane: Lane) -> Result<Vec<f32>, Error> {
        let threads = &self.threads[lane as usize];
        match &self.network {
            Network::Onnx(onnx) => onnx.run(input, threads),
            Network::Bert(bert) => threads.run(|| bert.run(input)),
        }
    }
}
