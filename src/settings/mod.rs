//! The settings and the paths in use. A flag overrides a variable, which overrides the file.

mod agents;
mod edit;
mod engine;
mod file;
mod folders;
mod key;
mod models;
mod monitoring;
mod resolver;
mod schedule;
mod sockets;
mod sources;

use std::env;
use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use memoryd_backends::BackendSpec;
use memoryd_client::folders::{Folders, KEY_FILE, SETTINGS_FILE, STORE_FOLDER};
use memoryd_engine::Config;
use memoryd_protocol::{Tier, UserId};

pub use self::agents::Agents;
pub use self::edit::Draft;
pub use self::engine::parse_backend;
use self::file::File;
use self::folders::publish_moves;
pub use self::folders::{check_store_is_reachable, second_store};
pub use self::key::{CREDENTIAL, KeySource};
pub use self::monitoring::Alerting;
pub use self::resolver::ResolvedSetting;
use self::resolver::Resolver;
pub use self::schedule::Schedule;
pub use self::sockets::{Sockets, link, lock_of, usual_runtime_folder};
pub use self::sources::Source;
use crate::files::create_parent;
use crate::global_flags::GlobalFlags;
use crate::lock::{Holder, Lock};

pub const TEMPLATE: &str = include_str!("template.toml");

pub struct Settings {
    pub user: UserId,
    pub folders: Folders,
    pub sockets: Sockets,
    pub key: KeySource,
    pub data: PathBuf,
    /// The log of a daemon that runs in the background.
    pub log: PathBuf,
    pub pid_file: PathBuf,
    /// Each backend in use, with its tiers.
    pub backends: Vec<(BackendSpec, Vec<Tier>)>,
    /// The backend exactly as `--backend` or `MEMORYD_BACKEND` gave it, if either did.
    pub backend_override: Option<String>,
    pub engine: Config,
    pub embedding: memoryd_embed::EmbedderConfig,
    pub reranker: memoryd_embed::Source,
    pub agents: Agents,
    pub schedule: Schedule,
    pub sources: Vec<Source>,
    pub alerting: Alerting,
    pub metrics_address: Option<SocketAddr>,
    pub shares_metrics: bool,
    pub file: PathBuf,
    pub resolved: Vec<ResolvedSetting>,
}

/// Resolves a path that is written in the settings file, which is in `folder`.
fn path_from(folder: &Path, text: &str) -> PathBuf {
    match (text.strip_prefix("~/"), env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => folder.join(text),
    }
}

impl Settings {
    /// Reads the settings, after recording the folders that this process's variables name.
    pub fn load(flags: &GlobalFlags) -> Result<Self> {
        publish_moves(&Folders::find()?);
        Self::read(flags)
    }

    /// Reads the settings, and writes nothing.
    pub fn read(flags: &GlobalFlags) -> Result<Self> {
        let folders = Folders::find()?;
        let (config, state) =
            (folders.config.folder_for(SETTINGS_FILE), folders.state.folder_for(STORE_FOLDER));
        let path = config.join(SETTINGS_FILE);
        let in_file = || path.display().to_string();
        let mut resolver = Resolver {
            file: File::read(&path).with_context(in_file)?,
            path: path.clone(),
            resolved: Vec::new(),
        };
        let from_file_folder = |text: &str| path_from(&config, text);

        let user_in_file = resolver.file.value_of("user").unwrap_or_else(|| "default".into());
        let user = resolver.with_flag("user", &flags.user.first().cloned(), "default", |name| {
            name.parse::<UserId>().map_err(|error| anyhow!("it {}", error.message))
        })?;
        let mut sockets = Sockets::new(&folders);
        let socket = resolver
            .with_flag("socket", &flags.socket, sockets.standard.display(), |text| Ok(text.to_owned()))?;
        match resolver.source_of("socket").map(|socket| socket.source) {
            Some("default") => {}
            Some("file") => sockets.choose(from_file_folder(&socket)),
            _ => sockets.choose(std::path::absolute(socket).context("the socket's path")?),
        }
        let default_key = folders.config.folder_for(KEY_FILE).join(KEY_FILE);
        let key_file = resolver.get("key_file", default_key.display(), |text| Ok(from_file_folder(text)))?;
        let key = KeySource::choose(key_file, resolver.get("key_command", "", |text| Ok(text.to_owned()))?);
        let backend = resolver.with_flag("backend", &flags.backend, "sled", parse_backend)?;
        let backend_override =
            resolver.source_of("backend").filter(|it| it.is_override()).map(|it| it.value.clone());
        resolver.redact("backend", &backend);
        let backends = engine::backends(&mut resolver, &backend)?;
        let mut engine = engine::engine_config(&mut resolver)?;
        // A user who names a volatile backend as the only one has accepted losing memories.
        engine.allow_volatile |= backend.is_volatile() && backends.len() == 1;
        let embedding = models::embedding(&mut resolver, &from_file_folder)?;
        let reranker = models::reranker(&mut resolver, &from_file_folder)?;
        let agents = agents::agents(&mut resolver)?;
        let schedule = schedule::schedule(&mut resolver, &from_file_folder)?;
        let alerting = monitoring::alerting(&mut resolver, &embedding)?;
        let metrics_address = monitoring::metrics_address(&mut resolver)?;
        let shares_metrics = monitoring::shares_metrics(&mut resolver)?;
        let sources = sources::sources(&mut resolver, &user_in_file, &from_file_folder)?;
        resolver
            .file
            .refuse_unknown(resolver.resolved.iter().map(|it| it.name.as_str()))
            .with_context(in_file)?;

        Ok(Self {
            user,
            folders,
            sockets,
            key,
            data: state.join(STORE_FOLDER),
            log: state.join("memoryd.log"),
            pid_file: state.join("memoryd.pid"),
            backends,
            backend_override,
            engine,
            embedding,
            reranker,
            agents,
            schedule,
            sources,
            alerting,
            metrics_address,
            shares_metrics,
            file: path,
            resolved: resolver.resolved,
        })
    }

    /// Whether any tier outlives the daemon.
    pub fn is_persistent(&self) -> bool {
        self.backends.iter().any(|(spec, _)| !spec.is_volatile())
    }

    /// Returns the variables that pass this process's socket and backend overrides to a child process.
    pub fn as_variables(&self) -> Vec<(&'static str, OsString)> {
        let is_override = self.resolved.iter().any(|it| it.name == "socket" && it.is_override());
        let socket = is_override.then(|| ("MEMORYD_SOCKET", self.sockets.chosen.clone().into()));
        let backend = self.backend_override.as_ref().map(|backend| ("MEMORYD_BACKEND", backend.into()));
        socket.into_iter().chain(backend).collect()
    }

    pub fn store_lock(&self) -> PathBuf {
        self.data.join("lock")
    }

    /// Keeps other processes out of the data folder.
    pub fn lock_data(&self) -> Result<Lock> {
        let path = self.store_lock();
        create_parent(&path)?;
        Lock::try_take(&path)?.map_err(|holder| {
            anyhow!("{holder} holds the store in {}; use that one, or stop it first", self.data.display())
        })
    }

    /// Returns a socket, other than the chosen one, that the daemon holding the store serves.
    pub fn other_socket_of_daemon(&self) -> Option<&Path> {
        let holder = Lock::holder(&self.store_lock())?;
        self.sockets.others().find(|socket| Lock::holder(&lock_of(socket)).as_ref() == Some(&holder))
    }

    /// Returns the daemon that holds the chosen socket or the store, whether or not it answers. A daemon must
    /// not call this once it holds its locks.
    pub fn running_daemon(&self) -> Option<Holder> {
        let daemon_of = |socket| Lock::holder(&lock_of(socket));
        daemon_of(&self.sockets.chosen).or_else(|| daemon_of(self.other_socket_of_daemon()?))
    }
}
