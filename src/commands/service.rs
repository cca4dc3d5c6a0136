//! `service install` and `uninstall`.

use std::path::PathBuf;

use anyhow::{Context as _, Result};

use super::Context;
use crate::cli::{self, ServiceFlags};
use crate::service::{Manager, Plan};
use crate::{connect, output};

impl Context {
    pub(super) async fn service(&self, command: cli::Service) -> Result<()> {
        let (verb, files) = match command {
            cli::Service::Install { key_credential, flags } => {
                ("Installed", self.install(key_credential, flags).await?)
            }
            cli::Service::Uninstall { flags } => ("Removed", uninstall(flags)?),
        };
        self.show(&serde_json::json!({"files": files}), |_| {
            let lines: Vec<_> =
                files.iter().map(|it| output::harmless(&format!("{verb} {}", it.display()))).collect();
            Ok(if lines.is_empty() { "No service was installed".into() } else { lines.join("\n") })
        })
    }

    async fn install(&self, credential: Option<PathBuf>, flags: ServiceFlags) -> Result<Vec<PathBuf>> {
        let manager = flags.manager.unwrap_or(Manager::NATIVE);
        let is_new = installed_files(manager)?.is_empty();
        let files = manager.write_files(&Plan::new(&self.settings, credential.as_deref())?)?;
        if !flags.files_only {
            // With the files in place, no command starts another in between.
            self.stop_daemon().await?;
            let sockets = &self.settings.sockets;
            sockets.prepare_standard_folder()?;
            std::fs::remove_file(sockets.start_error_file()).ok();
            match manager.enable().map_err(|error| connect::start_error(&self.settings).unwrap_or(error)) {
                Err(error) if is_new => {
                    // Left in place, they would keep every command from starting a daemon.
                    manager.disable().ok();
                    remove(&files)?;
                    return Err(error.context(
                        "the service did not start, so it is not installed; commands start the daemon themselves",
                    ));
                }
                enabled => enabled.context(
                    "the service's files are in place, but it did not start; `memoryd service uninstall` removes them",
                )?,
            }
        }
        Ok(files)
    }
}

fn uninstall(flags: ServiceFlags) -> Result<Vec<PathBuf>> {
    let manager = flags.manager.unwrap_or(Manager::NATIVE);
    let files = installed_files(manager)?;
    // The files go even so, or a machine whose manager is gone could never be rid of them.
    if let (false, false) = (files.is_empty(), flags.files_only)
        && let Err(error) = manager.disable()
    {
        output::note(&format!("{error:#}"));
    }
    remove(&files).map(|()| files)
}

fn installed_files(manager: Manager) -> Result<Vec<PathBuf>> {
    Ok(manager.files()?.into_iter().filter(|file| file.exists()).collect())
}

fn remove(files: &[PathBuf]) -> Result<()> {
    files.iter().try_for_each(|file| {
        std::fs::remove_file(file).with_context(|| format!("cannot remove {}", file.display()))
    })
}
