//! A model that runs in process. It is downloaded once in the background, and loaded at its first use.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;

use crate::embedder::State;
use crate::error::Error;
use crate::files;
use crate::hub::{self, Repository};
use crate::network::Transformer;
use crate::source::Source;

const FIRST_RETRY_DELAY: Duration = Duration::from_secs(2);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(10 * 60);

pub struct LocalModel {
    source: Source,
    state: Arc<Mutex<State>>,
    loaded: OnceLock<Transformer>,
    loading: Mutex<()>,
}

impl LocalModel {
    /// Returns at once. If the model is not in the cache, a thread downloads it and retries until it
    /// succeeds.
    pub fn start(source: Source) -> Self {
        let state = Arc::new(Mutex::new(State::Ready));
        let model = Self { source, state, loaded: OnceLock::new(), loading: Mutex::new(()) };
        if let (Source::Hub(repository), None) = (&model.source, model.source.folder()) {
            model.fetch_in_background(repository.clone());
        }
        model
    }

    fn fetch_in_background(&self, repository: Repository) {
        if hub::is_offline() {
            let reason = "it is missing or damaged in the Hugging Face cache, and HF_HUB_OFFLINE is set";
            tracing::warn!(model = %repository, "recall continues without a model: {reason}");
            *self.state.lock() = State::Unavailable(reason.into());
            return;
        }
        *self.state.lock() = State::Downloading { bytes: 0, total_bytes: 0 };
        let state = Arc::clone(&self.state);
        std::thread::spawn(move || {
            let mut delay = FIRST_RETRY_DELAY;
            let progress = |bytes, total_bytes| *state.lock() = State::Downloading { bytes, total_bytes };
            while let Err(error) = repository.download(progress) {
                tracing::warn!(%error, retry_in = ?delay, "recall continues without a model");
                *state.lock() = State::Unavailable(error.0);
                std::thread::sleep(delay);
                delay = MAX_RETRY_DELAY.min(delay * 2);
            }
            tracing::info!(model = %repository, "the model is downloaded");
            *state.lock() = State::Ready;
        });
    }

    pub fn state(&self) -> State {
        self.state.lock().clone()
    }

    /// Estimates the RAM for two copies of the weights: one as read, and one packed for multiplication.
    pub fn mb_to_load(&self) -> u64 {
        let size = || Some(files::weights_in(&self.source.folder()?).ok()?.metadata().ok()?.len() >> 20);
        if self.loaded.get().is_some() { 0 } else { size().map_or(0, |mb| 2 * mb + 16) }
    }

    /// A model other than the default one is judged by its vocabulary, once it is loaded.
    pub fn is_english_only(&self) -> bool {
        matches!(&self.source, Source::Hub(repository) if repository.is_default())
            || self.loaded.get().is_some_and(Transformer::has_english_vocabulary)
    }

    pub fn get(&self) -> Result<&Transformer, Error> {
        let _loading = self.loading.lock();
        if let Some(model) = self.loaded.get() {
            return Ok(model);
        }
        match self.state() {
            State::Ready => {}
            State::Downloading { .. } => return Err(Error("it is still downloading".into())),
            State::Unavailable(reason) => return Err(Error(reason)),
        }
        let folder = match &self.source {
            Source::Folder(folder) => folder.clone(),
            Source::Hub(repository) => {
                repository.cached().filter(|folder| repository.is_intact(folder)).ok_or_else(|| {
                    self.fetch_in_background(repository.clone());
                    Error("its files are missing or do not match their checksum".into())
                })?
            }
        };
        let is_default = matches!(&self.source, Source::Hub(repository) if repository.is_default());
        let model = Transformer::load(&folder, is_default).inspect_err(|error| {
            tracing::warn!(%error, "recall continues without a model");
            *self.state.lock() = State::Unavailable(error.to_string());
        })?;
        Ok(self.loaded.get_or_init(|| model))
    }
}
