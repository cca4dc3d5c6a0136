//! Parses the setting that names a backend, and opens that backend.

use std::fmt;
use std::path::{Path, PathBuf};

use memoryd_store::{Backend, Bytes, Error, Result, SalvageSource};

use crate::format1;
use crate::keyring_file::KeyringFile;
use crate::log::{self, Folder, IndexKind, LogBackend};
use crate::server_url::ServerUrl;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Sled,
    Memory,
    File,
    Sqlite,
    Kuzu,
    Postgres,
    Redis,
    Mongodb,
    Neo4j,
}

/// Each backend's name, and its URL schemes if it is a server.
const KINDS: [(Kind, &str, &[&str]); 9] = [
    (Kind::Sled, "sled", &[]),
    (Kind::Memory, "memory", &[]),
    (Kind::File, "file", &[]),
    (Kind::Sqlite, "sqlite", &[]),
    (Kind::Kuzu, "kuzu", &[]),
    (Kind::Postgres, "postgres", &["postgres", "postgresql"]),
    (Kind::Redis, "redis", &["redis", "rediss"]),
    (Kind::Mongodb, "mongodb", &["mongodb", "mongodb+srv"]),
    (Kind::Neo4j, "neo4j", &["neo4j", "neo4j+s", "neo4j+ssc", "bolt", "bolt+s", "bolt+ssc"]),
];

/// A configured backend. It is displayed without its password.
#[derive(Clone, PartialEq, Eq)]
pub struct BackendSpec {
    kind: Kind,
    address: Option<ServerUrl>,
}

impl std::str::FromStr for BackendSpec {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        // The text after the first word may hold a password, so no message quotes it.
        let (word, rest) =
            text.split_at(text.find(|c: char| !c.is_alphanumeric() && c != '+').unwrap_or(text.len()));
        let word = word.to_lowercase();
        let known = KINDS.iter().find(|(_, name, schemes)| *name == word || schemes.contains(&&*word));
        match (known, rest.strip_prefix("://")) {
            (Some(&(kind, _, [])), _) if rest.is_empty() => Ok(Self { kind, address: None }),
            (Some((_, name, [])), _) => {
                Err(format!("write {name} alone; it keeps its store in the data folder"))
            }
            (Some(&(kind, ..)), Some(rest)) => {
                Ok(Self { kind, address: Some(ServerUrl::parse(word, rest)?) })
            }
            (Some(_), None) => Err(format!("{word} takes a URL, such as {word}://user@localhost")),
            (None, _) => Err(format!(
                "there is no backend {word:?}; use sled, memory, file, sqlite, kuzu, \
                 or a postgres://, redis://, mongodb:// or neo4j:// URL"
            )),
        }
    }
}

impl fmt::Display for BackendSpec {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.address {
            Some(address) => address.fmt(formatter),
            None => formatter.write_str(self.name()),
        }
    }
}

impl BackendSpec {
    fn name(&self) -> &'static str {
        KINDS[self.kind as usize].1
    }

    /// Whether the backend loses its data when the daemon stops.
    pub fn is_volatile(&self) -> bool {
        self.kind == Kind::Memory
    }

    pub fn is_server(&self) -> bool {
        self.address.is_some()
    }

    fn folder(&self, data: &Path) -> PathBuf {
        if self.kind == Kind::Sled { data.to_owned() } else { data.join(self.name()) }
    }

    /// Describes the store's location for a person to read.
    pub fn place(&self, data: &Path) -> String {
        if self.is_server() { self.to_string() } else { self.folder(data).display().to_string() }
    }

    /// Returns the store's keyring. A local store is only read, so that a wrong key changes nothing.
    pub fn stored_keyring(&self, data: &Path) -> Result<Option<Bytes>> {
        match self.kind {
            Kind::Sled => log::stored_keyring(&Folder { path: data.to_owned(), kind: IndexKind::Sled }),
            Kind::Memory => Ok(None),
            Kind::File | Kind::Sqlite | Kind::Kuzu => KeyringFile(&self.folder(data)).read(),
            Kind::Postgres | Kind::Redis | Kind::Mongodb | Kind::Neo4j => self.open(data)?.keyring(),
        }
    }

    /// Opens or creates the store. The caller must keep other processes out of the data folder.
    pub fn open(&self, data: &Path) -> Result<Box<dyn Backend>> {
        let folder = self.folder(data);
        Ok(match (self.kind, &self.address) {
            (Kind::Sled, _) => open_log(folder, IndexKind::Sled)?,
            (Kind::Memory, _) => Box::new(crate::MemoryBackend::default()),
            (Kind::File, _) => open_log(folder, IndexKind::Memory)?,
            #[cfg(feature = "sqlite")]
            (Kind::Sqlite, _) => Box::new(crate::sqlite::SqliteBackend::open(folder)?),
            #[cfg(feature = "kuzu")]
            (Kind::Kuzu, _) => Box::new(crate::graph::kuzu::open(folder)?),
            #[cfg(feature = "postgres")]
            (Kind::Postgres, Some(address)) => Box::new(crate::postgres::PostgresBackend::open(address)?),
            #[cfg(feature = "redis")]
            (Kind::Redis, Some(address)) => Box::new(crate::redis::RedisBackend::open(address)?),
            #[cfg(feature = "mongodb")]
            (Kind::Mongodb, Some(address)) => Box::new(crate::mongodb::MongoBackend::open(address)?),
            #[cfg(feature = "neo4j")]
            (Kind::Neo4j, Some(address)) => Box::new(crate::graph::neo4j::open(address)?),
            _ => return Err(Error::Unavailable(missing_feature(self.name()))),
        })
    }
}

fn open_log(path: PathBuf, kind: IndexKind) -> Result<Box<dyn Backend>> {
    let folder = Folder { path, kind };
    format1::migrate(&folder)?;
    Ok(Box::new(LogBackend::open(folder)?))
}

/// Opens a damaged `sled` or `file` store, for reading whatever is left of it.
pub fn salvage(path: &Path) -> Result<Box<dyn SalvageSource>> {
    let folder = Folder { path: path.to_owned(), kind: IndexKind::Sled };
    if format1::has_sled_store(&folder)? {
        return Ok(Box::new(format1::read_sled(path)?));
    }
    log::salvage(folder)
}

/// Says how to install a binary that has one of the optional features.
pub fn missing_feature(name: &str) -> String {
    let command = match name {
        "kuzu" => "scripts/kuzu install".into(),
        _ => format!("cargo install --locked --path . --features {name}"),
    };
    format!(
        "this memoryd was built without the {name} feature; to get it, run `{command}` in memoryd's source"
    )
}
