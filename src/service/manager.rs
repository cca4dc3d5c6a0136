//! One interface to both service managers.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use memoryd_client::folders::{STORE_FOLDER, is_same_file};
use rustix::fs::Access;

use super::spec::{Installed, ServiceSpec};
use super::{launchd, systemd};
use crate::files::replace_file;
use crate::settings::{Settings, second_store};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Manager {
    Systemd,
    Launchd,
}

/// Whether the service is for the store that these settings use.
fn has_same_store(service: &Installed, settings: &Settings) -> bool {
    let folders = &settings.folders;
    if let Some(home) = service.variable("MEMORYD_HOME").map(Path::new) {
        return home == folders.state.default || is_same_file(home, &folders.state.default);
    }
    let named =
        service.variable("XDG_DATA_HOME").map(|base| Path::new(base).join("memoryd").join(STORE_FOLDER));
    match named.filter(|store| store.exists()) {
        _ if folders.is_separate => false,
        Some(store) => is_same_file(&store, &settings.data),
        None => second_store(folders).is_none(),
    }
}

impl Manager {
    pub const NATIVE: Self = if cfg!(target_os = "macos") { Self::Launchd } else { Self::Systemd };

    /// Returns the service's files. The one that says how to run the daemon comes first.
    pub fn files(self) -> Result<Vec<PathBuf>> {
        match self {
            Self::Systemd => systemd::files(),
            Self::Launchd => Ok(vec![launchd::file()?]),
        }
    }

    fn installed(self) -> Result<Installed> {
        match self {
            Self::Systemd => systemd::installed(),
            Self::Launchd => launchd::installed(),
        }
    }

    /// Returns the manager that has a service for the store that these settings use.
    pub fn for_store(settings: &Settings) -> Option<Self> {
        let has_service = |manager: &Self| manager.installed().is_ok_and(|it| has_same_store(&it, settings));
        [Self::Systemd, Self::Launchd].into_iter().find(has_service)
    }

    /// A user's manager runs only while that user is logged in, unless it is set to linger.
    pub fn is_running(self) -> bool {
        match self {
            Self::Systemd => systemd::is_running(),
            Self::Launchd => launchd::is_running(),
        }
    }

    /// Fails if the installed service cannot serve these settings, and says why.
    pub fn check(self, settings: &Settings) -> Result<()> {
        let Installed { program, socket, .. } = self.installed()?;
        let (program, served) = program.zip(socket).context("its files name no program or no socket")?;
        ensure!(
            rustix::fs::access(&program, Access::EXEC_OK).is_ok(),
            "it runs {program}, which is not there"
        );
        let sockets = &settings.sockets;
        ensure!(
            sockets.is_chosen(Path::new(&served)),
            "it serves {served}, and commands use {}",
            sockets.chosen.display()
        );
        match self {
            Self::Systemd => systemd::check_enabled(),
            Self::Launchd => launchd::check_enabled(),
        }
        .context("it is not enabled")
    }

    /// Only this OS user may read the files, since a proxy's address can hold a password.
    pub fn write_files(self, spec: &ServiceSpec) -> Result<Vec<PathBuf>> {
        let paths = self.files()?;
        let texts = match self {
            Self::Systemd => systemd::render(spec)?,
            Self::Launchd => vec![launchd::render(spec)?],
        };
        for (path, text) in paths.iter().zip(texts) {
            replace_file(path, text.as_bytes())
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(paths)
    }

    /// Starts the service now, and at each login.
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
