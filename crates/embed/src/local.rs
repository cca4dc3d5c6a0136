//! The default model: downloaded once in the background, and loaded at its first use.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;

use crate::download::{self, PinnedFile};
use crate::transformer::Transformer;
use crate::{Embedder, Error, Pieces, State};

const MODEL: &str = "Xenova/all-MiniLM-L6-v2";

const WEIGHTS: PinnedFile = PinnedFile {
    repository: MODEL,
    revision: "751bff37182d3f1213fa05d7196b954e230abad9",
    name: "onnx/model_quantized.onnx",
    bytes: 22_972_370,
    sha256: "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1",
};

const TOKENIZER: PinnedFile = PinnedFile {
    name: "tokenizer.json",
    bytes: 711_661,
    sha256: "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
    ..WEIGHTS
};

/// The file, and the weights laid out for multiplying.
const MB_TO_LOAD: u64 = 70;

const FIRST_RETRY: Duration = Duration::from_secs(2);
const LAST_RETRY: Duration = Duration::from_secs(10 * 60);

pub struct LocalEmbedder {
    state: Arc<Mutex<State>>,
    model: OnceLock<Transformer>,
    loading: Mutex<()>,
}

impl LocalEmbedder {
    /// Returns at once. If the model is not in the cache, a thread fetches it, and tries until it has.
    pub fn start() -> Self {
        let embedder = Self {
            state: Arc::new(Mutex::new(State::Ready)),
            model: OnceLock::new(),
            loading: Mutex::new(()),
        };
        if !(WEIGHTS.seems_cached() && TOKENIZER.seems_cached()) {
            embedder.fetch_in_background();
        }
        embedder
    }

    fn fetch_in_background(&self) {
        if download::is_offline() {
            let reason = "it is missing or damaged in the Hugging Face cache, and HF_HUB_OFFLINE is set";
            tracing::warn!("no embedding model, so recall is by keyword: {reason}");
            *self.state.lock() = State::Unavailable(reason.into());
            return;
        }
        *self.state.lock() = downloading(0);
        let state = Arc::clone(&self.state);
        std::thread::spawn(move || {
            let mut pause = FIRST_RETRY;
            while let Err(error) = fetch(&state) {
                tracing::warn!(%error, retry_in = ?pause, "no embedding model, so recall is by keyword");
                *state.lock() = State::Unavailable(error.0);
                std::thread::sleep(pause);
                pause = LAST_RETRY.min(pause * 2);
            }
            tracing::info!("the embedding model is downloaded");
            *state.lock() = State::Ready;
        });
    }

    fn model(&self) -> Result<&Transformer, Error> {
        let _loading = self.loading.lock();
        if let Some(model) = self.model.get() {
            return Ok(model);
        }
        if self.state() != State::Ready {
            return Err(Error("it is not downloaded yet".into()));
        }
        let files = WEIGHTS.read().and_then(|weights| Ok((weights, TOKENIZER.read()?)));
        let (weights, tokenizer) = files.inspect_err(|_| self.fetch_in_background())?;
        let model = Transformer::load(weights, &tokenizer)
            .inspect_err(|error| *self.state.lock() = State::Unavailable(error.to_string()))?;
        Ok(self.model.get_or_init(|| model))
    }
}

fn downloading(bytes: u64) -> State {
    State::Downloading { bytes, total_bytes: WEIGHTS.bytes + TOKENIZER.bytes }
}

fn fetch(state: &Mutex<State>) -> Result<(), Error> {
    let mut bytes = 0;
    let mut progress = |arrived| {
        bytes += arrived;
        *state.lock() = downloading(bytes);
    };
    for file in [TOKENIZER, WEIGHTS] {
        match file.read() {
            Ok(_) => progress(file.bytes),
            Err(_) => file.download(&mut progress)?,
        }
    }
    Ok(())
}

impl Embedder for LocalEmbedder {
    fn name(&self) -> &str {
        MODEL
    }

    fn state(&self) -> State {
        self.state.lock().clone()
    }

    fn mb_to_load(&self) -> u64 {
        if self.model.get().is_some() { 0 } else { MB_TO_LOAD }
    }

    fn embed_query(&self, query: &str) -> Result<Vec<f32>, Error> {
        self.model()?.embed_query(query)
    }

    fn embed_document(&self, text: &str) -> Result<Pieces<'_>, Error> {
        self.model()?.embed_document(text)
    }
}
