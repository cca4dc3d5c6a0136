//! Fetches a model's files into the Hugging Face cache, where other programs share them.

use std::io::{Read, Write};
use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs};

use sha2::{Digest, Sha256};
use ureq::tls::{RootCerts, TlsConfig};

use crate::Error;

/// A file at one revision of a repository, known by its checksum.
pub struct PinnedFile {
    pub repository: &'static str,
    pub revision: &'static str,
    pub name: &'static str,
    pub bytes: u64,
    pub sha256: &'static str,
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// Whether `HF_HUB_OFFLINE` forbids downloads.
pub fn is_offline() -> bool {
    variable("HF_HUB_OFFLINE")
        .is_some_and(|value| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase()))
}

/// The same variables, in the same order, as Hugging Face's own library.
fn cache_folder() -> Result<PathBuf, Error> {
    let under = |name, rest| variable(name).map(|folder| PathBuf::from(folder).join(rest));
    under("HF_HUB_CACHE", "")
        .or_else(|| under("HF_HOME", "hub"))
        .or_else(|| under("XDG_CACHE_HOME", "huggingface/hub"))
        .or_else(|| env::home_dir().map(|home| home.join(".cache/huggingface/hub")))
        .ok_or_else(|| Error("there is no home folder to keep the model in; set HF_HOME".into()))
}

impl PinnedFile {
    fn path(&self) -> Result<PathBuf, Error> {
        let repository = format!("models--{}", self.repository.replace('/', "--"));
        Ok(cache_folder()?.join(repository).join("snapshots").join(self.revision).join(self.name))
    }

    /// A quick look; [`Self::read`] makes sure.
    pub fn seems_cached(&self) -> bool {
        self.path().is_ok_and(|path| path.metadata().is_ok_and(|file| file.len() == self.bytes))
    }

    fn check(&self, contents: &[u8]) -> Result<(), Error> {
        if hex::encode(Sha256::digest(contents)) != self.sha256 {
            return Err(Error(format!("{} of {} does not match its checksum", self.name, self.repository)));
        }
        Ok(())
    }

    pub fn read(&self) -> Result<Vec<u8>, Error> {
        let path = self.path()?;
        let contents = fs::read(&path).map_err(|error| Error(format!("{}: {error}", path.display())))?;
        self.check(&contents).map(|()| contents)
    }

    /// Calls `progress` with the size of each part that arrives. Only a file that checks out is kept.
    pub fn download(&self, progress: impl FnMut(u64)) -> Result<(), Error> {
        let contents = self.fetch(progress).map_err(|error| {
            Error(format!("cannot download {} of {}: {error}", self.name, self.repository))
        })?;
        self.check(&contents)?;
        let path = self.path()?;
        let save = || -> std::io::Result<()> {
            let folder = path.parent().unwrap_or(&path);
            fs::create_dir_all(folder)?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(&contents)?;
            Ok(file.persist(&path).map(drop)?)
        };
        save().map_err(|error| Error(format!("cannot save {}: {error}", path.display())))
    }

    fn fetch(&self, mut progress: impl FnMut(u64)) -> Result<Vec<u8>, ureq::Error> {
        let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
        let agent = ureq::Agent::config_builder()
            .tls_config(tls.build())
            .timeout_connect(Some(Duration::from_secs(20)))
            .timeout_global(Some(Duration::from_secs(30 * 60)));
        let hub = variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
        let url = format!(
            "{}/{}/resolve/{}/{}",
            hub.trim_end_matches('/'),
            self.repository,
            self.revision,
            self.name
        );
        let mut body = agent.build().new_agent().get(url).call()?.into_body().into_reader().take(self.bytes);
        let mut contents = Vec::with_capacity(self.bytes as usize);
        loop {
            match body.by_ref().take(256 << 10).read_to_end(&mut contents)? {
                0 => return Ok(contents),
                arrived => progress(arrived as u64),
            }
        }
    }
}
