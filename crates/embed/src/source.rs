//! The source of a model that runs in process: Hugging Face or a local folder.

use std::path::PathBuf;

use crate::error::Error;
use crate::files;
use crate::hub::Repository;

#[derive(Clone, Debug)]
pub enum Source {
    Hub(Repository),
    Folder(PathBuf),
}

impl Source {
    /// Parses `OWNER/NAME` on Hugging Face, with an optional `@REVISION`.
    pub fn on_hub(name: &str) -> Result<Self, Error> {
        Repository::parse(name).map(Self::Hub)
    }

    /// A local model is named after its weights, so that new weights in the same folder count as a new model.
    pub(crate) fn name(&self) -> Result<String, Error> {
        match self {
            Self::Hub(repository) => Ok(repository.to_string()),
            Self::Folder(folder) => {
                let weights = files::weights_in(folder)?;
                let fingerprint =
                    files::fingerprint(&weights).map_err(|error| files::error_at(&weights, error))?;
                Ok(format!("local/{fingerprint}"))
            }
        }
    }

    /// Returns `None` until the model is downloaded.
    pub(crate) fn folder(&self) -> Option<PathBuf> {
        match self {
            Self::Hub(repository) => repository.cached(),
            Self::Folder(folder) => Some(folder.clone()),
        }
    }
}
