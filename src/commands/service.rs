//! `service install` and `uninstall`.

use std::path::PathBuf;

use anyhow::{Context as _, Result};

use super::context::Context;
use super::control::stop_daemon;
use crate::cli::{self, ServiceFlags};
use crate::service::{Manager, ServiceSpec};
use crate::{connect, output};

pub async fn run(context: &Context, command: cli::Service) -> Result<()> {
    let (verb, files) = match command {
        cli::Service::Install { key_credential, flags } => {
            ("Installed", install(context, key_credential, flags).await?)
        }
        cli::Service::Uninstall { flags } => ("Removed", uninstall(flags)?),
    };
    context.show(&serde_json::json!({"files": files}), |_| {
        let lines: Vec<_> =
            files.iter().map(|it| output::escape_controls(&format!("{verb} {}", it.display()))).collect();
        Ok(if lines.is_empty() { "No service was installed".into() } else { lines.join("\n") })
    })
}

async fn install(
    context: &Context,
    credential: Option<PathBuf>,
    flags: ServiceFlags,
) -> Result<Vec<PathBuf>> {
    let manager = flags.manager.unwrap_or(Manager::NATIVE);
    let is_new = installed_files(manager)?.is_empty();
    let files = manager.write_files(&ServiceSpec::new(&context.settings, credential.as_deref())?)?;
    if !flags.files_only {
        match switch_to_service(context, manager).await {
            Err(error) if is_new => {
                // If the files stayed, they would prevent every command from starting a daemon.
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

/// The service's files must be in place, so that no command starts a background daemon after the stop.
async fn switch_to_service(context: &Context, manager: Manager) -> Result<()> {
    stop_daemon(context).await?;
    let sockets = &context.settings.sockets;
    sockets.prepare_standard_folder()?;
    sockets.clear_start_error();
    manager.enable().map_err(|error| connect::start_error(&context.settings).unwrap_or(error))
}

fn uninstall(flags: ServiceFlags) -> Result<Vec<PathBuf>> {
    let manager = flags.manager.unwrap_or(Manager::NATIVE);
    let files = installed_files(manager)?;
    // The files are removed even if this fails. Otherwise they could never be removed once the manager is gone.
    if !files.is_empty()
        && !flags.files_only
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
