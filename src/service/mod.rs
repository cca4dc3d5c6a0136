//! The service manager: systemd's user instance, or launchd.

mod launchd;
mod systemd;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use rustix::fs::Access;

use crate::settings::{Settings, create_parent};

/// The variables that say where things are. A service has none of a shell's, so they are written into it.
const PATH_VARIABLES: [&str; 6] =
    ["MEMORYD_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE"];
const OTHER_VARIABLES: [&str; 2] = ["HF_ENDPOINT", "HF_HUB_OFFLINE"];

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Manager {
    Systemd,
    Launchd,
}

/// What the service's files must say.
pub struct Plan {
    binary: String,
    socket: String,
    variables: Vec<(&'static str, String)>,
    credential: Option<String>,
}

/// Neither kind of file can hold a control character.
fn text_of(path: &Path) -> Result<String> {
    let path = std::path::absolute(path)?;
    let text = path.to_str().filter(|text| !text.contains(char::is_control));
    Ok(text.with_context(|| format!("{} cannot be written in a service's file", path.display()))?.into())
}

fn path_variable(name: &str) -> Result<Option<String>> {
    std::env::var_os(name).filter(|path| !path.is_empty()).map(|path| text_of(path.as_ref())).transpose()
}

impl Plan {
    pub fn new(settings: &Settings, credential: Option<&Path>) -> Result<Self> {
        let socket = text_of(&settings.socket)?;
        let mut variables = vec![("MEMORYD_SOCKET", socket.clone())];
        for name in PATH_VARIABLES {
            variables.extend(path_variable(name)?.map(|path| (name, path)));
        }
        let plain =
            |name| Some((name, std::env::var(name).ok().filter(|it| !it.contains(char::is_control))?));
        variables.extend(OTHER_VARIABLES.into_iter().filter_map(plain));
        ensure!(
            settings.asked_backend.is_none(),
            "a service takes its backend from config.toml; set it there"
        );
        let credential = credential.map(text_of).transpose()?;
        Ok(Self { binary: text_of(&std::env::current_exe()?)?, socket, variables, credential })
    }
}

fn call(program: &str, arguments: &[&str]) -> Result<()> {
    let what = || format!("`{program} {}`", arguments.join(" "));
    let output = Command::new(program).args(arguments).stdin(Stdio::null()).output().with_context(what)?;
    let said = [output.stderr, output.stdout].concat();
    ensure!(output.status.success(), "{} failed: {}", what(), String::from_utf8_lossy(&said).trim());
    Ok(())
}

impl Manager {
    pub const NATIVE: Self = if cfg!(target_os = "macos") { Self::Launchd } else { Self::Systemd };

    /// The one that says how to run the daemon comes first.
    pub fn files(self) -> Result<Vec<PathBuf>> {
        match self {
            Self::Systemd => systemd::files(),
            Self::Launchd => Ok(vec![launchd::file()?]),
        }
    }

    /// The one that has a service for the store that this process would use.
    pub fn in_charge() -> Option<Self> {
        let home = path_variable("MEMORYD_HOME").ok()?;
        [Self::Systemd, Self::Launchd].into_iter().find(|manager| {
            let installed = manager.files().ok().and_then(|files| fs::read_to_string(&files[0]).ok());
            installed.is_some_and(|text| match manager {
                Self::Systemd => systemd::is_for(&text, home.as_deref()),
                Self::Launchd => launchd::is_for(&text, home.as_deref()),
            })
        })
    }

    /// Fails with what keeps the installed service from serving `socket`.
    pub fn check(self, socket: &Path) -> Result<()> {
        let read = |file: &PathBuf| fs::read_to_string(file).with_context(|| file.display().to_string());
        let text = self.files()?.iter().map(read).collect::<Result<String>>()?;
        let (program, served) = match self {
            Self::Systemd => systemd::program_and_socket(&text),
            Self::Launchd => launchd::program_and_socket(&text),
        }
        .context("its files name no program or no socket")?;
        ensure!(
            rustix::fs::access(&program, Access::EXEC_OK).is_ok(),
            "it runs {program}, which is not there"
        );
        ensure!(Path::new(&served) == socket, "it serves {served}, and commands use {}", socket.display());
        match self {
            Self::Systemd => systemd::check_enabled(),
            Self::Launchd => launchd::check_enabled(),
        }
        .context("it is not enabled")
    }

    pub fn write_files(self, plan: &Plan) -> Result<Vec<PathBuf>> {
        let (paths, texts) = match self {
            Self::Systemd => (self.files()?, systemd::render(plan)?),
            Self::Launchd => (self.files()?, vec![launchd::render(plan)?]),
        };
        for (path, text) in paths.iter().zip(texts) {
            create_parent(path)?;
            fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(paths)
    }

    /// Has it run now, and at each login.
    pub fn enable(self) -> Result<()> {
        match self {
            Self::Systemd => systemd::enable(),
            Self::Launchd => launchd::enable(),
        }
    }

    pub fn disable(self) -> Result<()> {
        match self {
            Self::Systemd => systemd::disable(),
            Self::Launchd => launchd::disable(),
        }
    }

    pub fn start(self) -> Result<()> {
        match self {
            Self::Systemd => systemd::start(),
            Self::Launchd => launchd::start(),
        }
    }
}
