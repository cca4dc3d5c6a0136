//! Which model embeds, as the settings say.

use sha2::{Digest, Sha256};

use crate::endpoint::EndpointEmbedder;
use crate::sentences::LocalEmbedder;
use crate::{Embedder, Endpoint, Error, Pieces, Source, State};

#[derive(Clone)]
pub enum Runner {
    Local(Source),
    Endpoint(Endpoint),
    None,
}

/// What some models expect before each text, such as `query: ` and `passage: `.
#[derive(Clone, Default)]
pub struct Prefixes {
    pub query: String,
    pub document: String,
}

impl Prefixes {
    /// Under another prefix, a model's vectors are as good as another model's.
    pub(crate) fn qualify(&self, model: &str) -> String {
        match self.document.as_str() {
            "" => model.into(),
            prefix => format!("{model}+{}", hex::encode(&Sha256::digest(prefix)[..4])),
        }
    }
}

#[derive(Clone)]
pub struct Choice {
    pub runner: Runner,
    pub prefixes: Prefixes,
}

impl Choice {
    /// Returns at once: any download goes on in the background.
    pub fn start(self) -> Result<Box<dyn Embedder>, Error> {
        Ok(match self.runner {
            Runner::Local(source) => Box::new(LocalEmbedder::start(source, self.prefixes)?),
            Runner::Endpoint(endpoint) => Box::new(EndpointEmbedder::new(endpoint, self.prefixes)?),
            Runner::None => Box::new(NoModel),
        })
    }

    /// Embeds a text, and gives the model's name; `None` if it would first have to be downloaded.
    pub fn try_out(self) -> Result<Option<String>, Error> {
        if let Runner::Local(Source::Hub(repository)) = &self.runner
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

    fn embed_documents(&self, _: &[&str]) -> Result<Pieces<'_>, Error> {
        Err(Error(TURNED_OFF.into()))
    }
}
