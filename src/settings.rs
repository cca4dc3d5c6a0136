//! Where things are and how they are set. A flag beats a variable, which beats the file.

use std::collections::BTreeMap;
use std::io::{ErrorKind, Read};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, anyhow};
use etcetera::BaseStrategy;
use memoryd_backends::Choice;
use memoryd_protocol::{Tier, UserId};
use serde::Deserialize;

use crate::cli::Global;
use crate::jsonl;

const FILE_BYTES: u64 = 1 << 20;

/// `config.toml`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    user: Option<String>,
    socket: Option<PathBuf>,
    key_file: Option<PathBuf>,
    backend: Option<String>,
    allow_volatile: bool,
    /// A backend for each tier that is not to use `backend`.
    tiers: BTreeMap<String, String>,
}

impl File {
    fn read(path: &Path) -> Result<Self> {
        let mut text = String::new();
        match fs::File::open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Self::default()),
            file => jsonl::decoded(file?).take(FILE_BYTES + 1).read_to_string(&mut text)?,
        };
        anyhow::ensure!(text.len() as u64 <= FILE_BYTES, "it is larger than the limit of {FILE_BYTES} bytes");
        toml::from_str(&text).map_err(|error| {
            let before = text.get(..error.span().map_or(0, |span| span.start)).unwrap_or_default();
            anyhow!("line {}: {}", before.matches('\n').count() + 1, error.message())
        })
    }
}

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

pub struct Settings {
    pub user: UserId,
    pub socket: PathBuf,
    /// Whether the socket's folder is memoryd's own, rather than one that a setting named.
    owns_socket_folder: bool,
    pub key_file: PathBuf,
    pub data: PathBuf,
    /// Of a daemon that a command started.
    pub log: PathBuf,
    /// Each backend in use, with its tiers.
    pub backends: Vec<(Choice, Vec<Tier>)>,
    /// As the flag or the variable gave it.
    pub asked_backend: Option<String>,
    pub allow_volatile: bool,
}

impl Settings {
    pub fn load(flags: &Global) -> Result<Self> {
        let folders = Folders::find()?;
        let path = folders.config.join("config.toml");
        let in_file = || path.display().to_string();
        let file = File::read(&path).with_context(in_file)?;
        let resolve = |setting: PathBuf| match (setting.strip_prefix("~"), env::home_dir()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => folders.config.join(setting),
        };

        let parse_backend = |name: &str| name.parse::<Choice>().map_err(|problem| anyhow!(problem));
        let backend = match &flags.backend {
            Some(name) => parse_backend(name)?,
            None => parse_backend(file.backend.as_deref().unwrap_or("sled")).with_context(in_file)?,
        };
        let mut by_tier: BTreeMap<Tier, Choice> =
            Tier::ALL.iter().map(|&tier| (tier, backend.clone())).collect();
        for (tier, name) in &file.tiers {
            let tier =
                tier.to_lowercase().parse::<Tier>().map_err(|error| anyhow!("a tier {}", error.message));
            by_tier.insert(tier.with_context(in_file)?, parse_backend(name).with_context(in_file)?);
        }
        let mut backends: Vec<(Choice, Vec<Tier>)> = Vec::new();
        for (tier, choice) in by_tier {
            match backends.iter_mut().find(|(used, _)| *used == choice) {
                Some((_, tiers)) => tiers.push(tier),
                None => backends.push((choice, vec![tier])),
            }
        }

        let named_user =
            file.user.map(|user| user.parse::<UserId>().map_err(|error| anyhow!("`user` {}", error.message)));
        let named_user = named_user.transpose().with_context(in_file)?;
        let socket = flags.socket.as_ref().map(std::path::absolute).transpose()?.or(file.socket.map(resolve));
        Ok(Self {
            user: flags.user.clone().or(named_user).unwrap_or_default(),
            owns_socket_folder: socket.as_ref().is_none_or(|socket| socket.parent() == Some(&folders.run)),
            socket: socket.unwrap_or_else(|| folders.run.join("memoryd.sock")),
            key_file: resolve(file.key_file.unwrap_or_else(|| "key".into())),
            data: folders.state.join("data"),
            log: folders.state.join("memoryd.log"),
            // Naming a volatile backend as the only one says that it is meant.
            allow_volatile: file.allow_volatile || (backend.is_volatile() && backends.len() == 1),
            backends,
            asked_backend: flags.backend.clone(),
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
