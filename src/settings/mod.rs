//! Where things are and how they are set. A flag beats a variable, which beats the file.

mod file;
mod folders;
mod key;
mod models;
mod monitoring;
mod resolver;
mod schedule;
mod sockets;

use std::env;
use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use memoryd_backends::Choice;
use memoryd_client::folders::{Folders, KEY_FILE, SETTINGS_FILE, STORE_FOLDER};
use memoryd_engine::Config;
use memoryd_protocol::{Tier, UserId};

use self::file::File;
use self::folders::publish_moves;
pub use self::folders::{check_store_is_reachable, second_store};
pub use self::key::{CREDENTIAL, KeySource};
pub use self::monitoring::Alerting;
pub use self::resolver::InForce;
use self::resolver::Resolver;
pub use self::schedule::Schedule;
pub use self::sockets::{Sockets, link, lock_of, usual_runtime_folder};
use crate::cli::Global;
use crate::files::create_parent;
use crate::lock::{Holder, Lock};
use crate::time;

pub const TEMPLATE: &str = include_str!("template.toml");

impl Resolver {
    fn engine_config(&mut self) -> Result<Config> {
        let mut config = Config::default();
        let spelt = |ms: i64| format!("{:#}", jiff::SignedDuration::from_millis(ms));
        config.memory_limit_mb = self.number("memory_limit_mb", config.memory_limit_mb, 32..=1 << 24)?;
        config.gc_threshold = self.number("gc_threshold", config.gc_threshold, 0.1..=1.0)?;
        config.allow_volatile = self.switch("allow_volatile", false)?;
        config.require_token = self.switch("require_token", false)?;
        config.collect_figures = self.switch("collect_figures", true)?;
        config.quota.max_memories = Some(self.number("quota.max_memories", 0, 0..=1 << 53)?);
        config.quota.max_bytes = Some(self.number("quota.max_bytes", 0, 0..=1 << 53)?);
        for &tier in Tier::ALL {
            let default = config.retention.of(tier).map_or_else(|| "forever".into(), spelt);
            let parse = |text: &str| {
                (!text.eq_ignore_ascii_case("forever"))
                    .then(|| Ok(time::parse_duration(text)?.try_into()?))
                    .transpose()
            };
            config.retention.set(tier, self.get(&format!("retention.{tier}"), default, parse)?);
        }
        config.compression.level = self.number("compression.level", config.compression.level, 0..=19)?;
        config.compression.min_size =
            self.number("compression.min_size", config.compression.min_size, 0..=1 << 30)?;
        config.cache_mb = self.number("cache.size_mb", config.cache_mb, 0..=1 << 24)?;
        let ttl_ms =
            self.get("cache.ttl", spelt(config.cache_ttl.as_millis() as i64), time::parse_duration)?;
        // The cache takes no more than a thousand years.
        config.cache_ttl = Duration::from_millis(ttl_ms.min(1 << 42));
        Ok(config)
    }

    /// Each backend in use, with its tiers.
    fn backends(&mut self, default: &Choice) -> Result<Vec<(Choice, Vec<Tier>)>> {
        let mut backends: Vec<(Choice, Vec<Tier>)> = Vec::new();
        for &tier in Tier::ALL {
            let name = format!("tiers.{tier}");
            let own = self.get(&name, default, parse_backend)?;
            // The default's text has lost its password.
            let is_own = self.source_of(&name).is_some_and(|it| it.source == "file");
            let choice = if is_own { own } else { default.clone() };
            self.show_as(&name, &choice);
            match backends.iter_mut().find(|(used, _)| *used == choice) {
                Some((_, tiers)) => tiers.push(tier),
                None => backends.push((choice, vec![tier])),
            }
        }
        Ok(backends)
    }
}

pub fn parse_backend(name: &str) -> Result<Choice> {
    name.parse().map_err(|problem: String| anyhow!(problem))
}

pub struct Settings {
    pub user: UserId,
    pub folders: Folders,
    pub sockets: Sockets,
    pub key: KeySource,
    pub data: PathBuf,
    /// Of a daemon in the background.
    pub log: PathBuf,
    pub pid_file: PathBuf,
    /// Each backend in use, with its tiers.
    pub backends: Vec<(Choice, Vec<Tier>)>,
    /// As the flag or the variable gave it.
    pub asked_backend: Option<String>,
    pub engine: Config,
    pub embedding: memoryd_embed::Choice,
    pub reranker: memoryd_embed::Source,
    pub schedule: Schedule,
    pub alerting: Alerting,
    pub metrics_address: Option<SocketAddr>,
    pub file: PathBuf,
    pub in_force: Vec<InForce>,
}

impl Settings {
    /// Reads the settings, after recording the folders that this process's variables name.
    pub fn load(flags: &Global) -> Result<Self> {
        publish_moves(&Folders::find()?);
        Self::read(flags)
    }

    /// Reads the settings, and writes nothing.
    pub fn read(flags: &Global) -> Result<Self> {
        let folders = Folders::find()?;
        let (config, state) = (folders.config.holder(SETTINGS_FILE), folders.state.holder(STORE_FOLDER));
        let path = config.join(SETTINGS_FILE);
        let in_file = || path.display().to_string();
        let mut resolver = Resolver {
            file: File::read(&path).with_context(in_file)?,
            path: path.clone(),
            in_force: Vec::new(),
        };
        let from_file_folder = |text: &str| match (text.strip_prefix("~/"), env::home_dir()) {
            (Some(rest), Some(home)) => home.join(rest),
            _ => config.join(text),
        };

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
        let default_key = folders.config.holder(KEY_FILE).join(KEY_FILE);
        let key_file = resolver.get("key_file", default_key.display(), |text| Ok(from_file_folder(text)))?;
        let key = KeySource::choose(key_file, resolver.get("key_command", "", |text| Ok(text.to_owned()))?);
        let backend = resolver.with_flag("backend", &flags.backend, "sled", parse_backend)?;
        let asked_backend =
            resolver.source_of("backend").filter(|it| it.is_asked()).map(|it| it.value.clone());
        resolver.show_as("backend", &backend);
        let backends = resolver.backends(&backend)?;
        let mut engine = resolver.engine_config()?;
        // Naming a volatile backend as the only one says that it is meant.
        engine.allow_volatile |= backend.is_volatile() && backends.len() == 1;
        let (embedding, reranker) =
            (resolver.embedding(&from_file_folder)?, resolver.reranker(&from_file_folder)?);
        let schedule = resolver.schedule(&from_file_folder)?;
        let (alerting, metrics_address) = (resolver.alerting(&embedding)?, resolver.metrics_address()?);
        resolver
            .file
            .refuse_unknown(resolver.in_force.iter().map(|it| it.name.as_str()))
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
            asked_backend,
            engine,
            embedding,
            reranker,
            schedule,
            alerting,
            metrics_address,
            file: path,
            in_force: resolver.in_force,
        })
    }

    /// Whether any tier outlives the daemon.
    pub fn is_lasting(&self) -> bool {
        self.backends.iter().any(|(choice, _)| !choice.is_volatile())
    }

    /// The variables that give a child process the socket and the backend that flags have given this one.
    pub fn as_variables(&self) -> Vec<(&'static str, OsString)> {
        let is_asked = self.in_force.iter().any(|it| it.name == "socket" && it.is_asked());
        let socket = is_asked.then(|| ("MEMORYD_SOCKET", self.sockets.chosen.clone().into()));
        let backend = self.asked_backend.as_ref().map(|backend| ("MEMORYD_BACKEND", backend.into()));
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

    /// A socket, other than the chosen one, that the holder of the store serves.
    pub fn other_socket_of_daemon(&self) -> Option<&Path> {
        let holder = Lock::holder(&self.store_lock())?;
        self.sockets.others().find(|socket| Lock::holder(&lock_of(socket)).as_ref() == Some(&holder))
    }

    /// The daemon of the chosen socket or of the store, whether or not it answers. A daemon must not call
    /// this once it holds its locks.
    pub fn running_daemon(&self) -> Option<Holder> {
        let daemon_of = |socket| Lock::holder(&lock_of(socket));
        daemon_of(&self.sockets.chosen).or_else(|| daemon_of(self.other_socket_of_daemon()?))
    }
}
