//! Starts the embedding model that the settings choose.

use crate::embedder::{Embedder, Pieces, State};
use crate::endpoint::Endpoint;
use crate::endpoint::EndpointEmbedder;
use crate::error::Error;
use crate::network::Cores;
use crate::prefixes::Prefixes;
use crate::sentences::LocalEmbedder;
use crate::source::Source;

#[derive(Clone)]
pub enum Provider {
    Local(Source),
    Endpoint(Endpoint),
    None,
}

#[derive(Clone)]
pub struct EmbedderConfig {
    pub provider: Provider,
    pub prefixes: Prefixes,
}

impl EmbedderConfig {
    /// Returns at once. Any download continues in the background.
    pub fn start(self) -> Result<Box<dyn Embedder>, Error> {
        Ok(match self.provider {
            Provider::Local(source) => Box::new(LocalEmbedder::start(source, self.prefixes)?),
            Provider::Endpoint(endpoint) => Box::new(EndpointEmbedder::new(endpoint, self.prefixes)?),
            Provider::None => Box::new(NoModel),
        })
    }

    /// Embeds a test text and returns the model's name, or `None` if the model would have to be downloaded
    /// first.
    pub fn self_test(self) -> Result<Option<String>, Error> {
        if let Provider::Local(Source::Hub(repository)) = &self.provider
            && !crate::hub::is_offline()
            && !repository.cached().is_some_and(|folder| repository.is_intact(&folder))
        {
            return Ok(None);
        }
        let embedder = self.start()?;
        embedder.embed_query("a test").map(|_| Some(embedder.name().into()))
    }
}

struct NoModel;

const TURNED_OFF: &str = "`embedding.model` is \"none\"";

impl Embedder for NoModel {
    fn name(&self) -> &str {
        "none"
    }

    fn state(&self) -> State {
        State::Unavailable(TURNED_OFF.into())
    }

    fn embed_query(&self, _: &str) -> Result<Vec<f32>, Error> {
        Err(Error(TURNED_OFF.into()))
    }

    fn embed_documents(&self, _: &[&str], _: Cores) -> Result<Pieces<'_>, Error> {
        Err(Error(TURNED_OFF.into()))
    }
}
