//! Where things are and how they are set. A flag beats a variable, which beats the file.

mod file;
mod key;
mod models;
mod monitoring;
mod resolver;
mod schedule;

use std::net::SocketAddr;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, anyhow};
use etcetera::BaseStrategy;
use memoryd_backends::Choice;
use memoryd_engine::Config;
use memoryd_protocol::{Tier, UserId};

use self::file::File;
pub use self::key::{CREDENTIAL, KeySource};
pub use self::monitoring::Alerting;
pub use self::resolver::InForce;
use self::resolver::Resolver;
pub use self::schedule::Schedule;
use crate::cli::Global;
use crate::lock::Lock;
use crate::time;

pub const TEMPLATE: &str = include_str!("template.toml");

/// The default places.
struct Folders {
    config: PathBuf,
    /// Holds `data/` and the log.
    state: PathBuf,
    run: PathBuf,
}

impl Folders {
    fn find() -> Result<Self> {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        if let Some(home) = variable("MEMORYD_HOME") {
            let home = std::path::absolute(home)?;
            return Ok(Self { config: home.clone(), state: home.clone(), run: home });
        }
        let base = etcetera::base_strategy::choose_native_strategy()
            .context("there is no home folder; set MEMORYD_HOME")?;
        let state = base.data_dir().join("memoryd");
        let run = base.runtime_dir().map_or_else(|| state.clone(), |run| run.join("memoryd"));
        Ok(Self { config: base.config_dir().join("memoryd"), state, run })
    }
}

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
    pub socket: PathBuf,
    /// Whether the socket's folder is memoryd's own, rather than one that a setting named.
    owns_socket_folder: bool,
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
    pub fn load(flags: &Global) -> Result<Self> {
        let folders = Folders::find()?;
        let path = folders.config.join("config.toml");
        let in_file = || path.display().to_string();
        let mut resolver = Resolver {
            file: File::read(&path).with_context(in_file)?,
            path: path.clone(),
            in_force: Vec::new(),
        };
        let from_file_folder = |text: &str| match (text.strip_prefix("~/"), env::home_dir()) {
            (Some(rest), Some(home)) => home.join(rest),
            _ => folders.config.join(text),
        };

        let user = resolver.with_flag("user", &flags.user.first().cloned(), "default", |name| {
            name.parse::<UserId>().map_err(|error| anyhow!("it {}", error.message))
        })?;
        let default_socket = folders.run.join("memoryd.sock");
        let socket = resolver
            .with_flag("socket", &flags.socket, default_socket.display(), |text| Ok(text.to_owned()))?;
        let is_from_file = resolver.source_of("socket").is_some_and(|socket| socket.source == "file");
        let socket = if is_from_file {
            from_file_folder(&socket)
        } else {
            std::path::absolute(socket).context("the socket's path")?
        };
        let key_file = resolver
            .get("key_file", folders.config.join("key").display(), |text| Ok(from_file_folder(text)))?;
        let key = KeySource::choose(key_file, resolver.get("key_command", "", |text| Ok(text.to_owned()))?);
        let backend = resolver.with_flag("backend", &flags.backend, "sled", parse_backend)?;
        let asked_backend = resolver
            .source_of("backend")
            .filter(|it| ["flag", "variable"].contains(&it.source))
            .map(|it| it.value.clone());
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
            owns_socket_folder: socket.parent() == Some(&folders.run),
            socket,
            key,
            data: folders.state.join("data"),
            log: folders.state.join("memoryd.log"),
            pid_file: folders.state.join("memoryd.pid"),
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

    /// Keeps other processes out of the data folder.
    pub fn lock_data(&self) -> Result<Lock> {
        let path = self.data.join("lock");
        create_parent(&path)?;
        Lock::try_take(&path)?.map_err(|holder| {
            anyhow!("{holder} holds the store in {}; use that one, or stop it first", self.data.display())
        })
    }

    /// Held by the daemon that serves the socket, until its process ends.
    pub fn socket_lock(&self) -> PathBuf {
        self.socket.with_added_extension("lock")
    }

    /// Held by the one command that is starting a daemon.
    pub fn start_lock(&self) -> PathBuf {
        self.socket.with_added_extension("start")
    }

    /// Makes the socket's folder. It is closed to others if it is ours alone, which `/tmp` is not.
    pub fn prepare_socket_folder(&self) -> Result<()> {
        let folder = create_parent(&self.socket)?;
        let found = folder.metadata()?;
        let is_shared = found.uid() != rustix::process::geteuid().as_raw() || found.mode() & 0o1000 != 0;
        if self.owns_socket_folder && !is_shared && found.mode() & 0o077 != 0 {
            fs::set_permissions(folder, fs::Permissions::from_mode(0o700))?;
        }
        Ok(())
    }
}

/// Makes the folder of `file`, for this OS user alone, unless it is there.
pub fn create_parent(file: &Path) -> Result<&Path> {
    let folder = file.parent().with_context(|| format!("{} is not the path of a file", file.display()))?;
    let created = fs::DirBuilder::new().recursive(true).mode(0o700).create(folder);
    created.map(|()| folder).with_context(|| format!("cannot create {}", folder.display()))
}
