//! Finds the project that a folder belongs to, and keeps the daemon's list of projects up to date.
//!
//! It is a client of the daemon. Start at [`of_folder`]. `identity` reads what a folder is, and `matching` has the
//! rules that `docs/projects.md` describes.

mod collections;
mod git;
mod identity;
mod matching;
mod remote;

use std::path::Path;

use anyhow::{Result, bail};
use memoryd_client::protocol::{Code, ConfigureProjects, ListProjects, Project, ProjectInfo, Projects};
use memoryd_client::{Client, Error};
use tokio::task::spawn_blocking;

pub use crate::collections::Collections;
use crate::identity::Identity;

/// Each attempt fails only because another process has saved its own change.
const ATTEMPTS: usize = 100;
/// Beyond this many projects, those that have no memories are dropped from the list.
const MANY_PROJECTS: usize = 500;

/// How sure the caller is that the folder is one that a person works in.
#[derive(Clone, Copy, PartialEq)]
pub enum Certainty {
    /// A host or a person has named the folder, so it is a project even if it is no repository.
    Named,
    /// The folder is only where a process started, which may be the host's own installation.
    Guessed,
}

pub async fn list(client: &Client) -> Result<Projects> {
    match (client.project_list(&ListProjects {}).await, client.outdated_daemon()) {
        (Err(Error::Refused(_)), Some(notice)) => bail!(notice),
        (listed, _) => Ok(listed?),
    }
}

fn projects_to_keep(listed: Vec<ProjectInfo>) -> Vec<Project> {
    let is_crowded = listed.len() > MANY_PROJECTS;
    let is_kept = |it: &ProjectInfo| !is_crowded || it.memories > 0 || !it.project.capture;
    listed.into_iter().filter(is_kept).map(|it| it.project).collect()
}

/// Runs `change` on the list, and saves any change. `change` may block, and runs again after a conflict.
/// The inner error is the daemon's refusal to save, beside the result that could not be saved.
async fn try_edit<T: Send + 'static>(
    client: &Client,
    change: impl FnOnce(&mut Vec<Project>) -> Result<T> + Clone + Send + 'static,
) -> Result<(T, Result<(), Error>)> {
    for _ in 0..ATTEMPTS {
        let Projects { projects, version } = list(client).await?;
        let (before, change) = (projects_to_keep(projects), change.clone());
        let mut after = before.clone();
        let (outcome, projects) = spawn_blocking(move || (change(&mut after), after)).await?;
        let outcome = outcome?;
        if projects == before {
            return Ok((outcome, Ok(())));
        }
        let configure = ConfigureProjects { projects, if_version: Some(version), request_key: None };
        match client.project_configure(&configure).await {
            Err(Error::Refused(refusal)) if refusal.code == Code::Conflict => {}
            saved => return Ok((outcome, saved.map(drop))),
        }
    }
    bail!("other programs keep changing the list of projects")
}

/// Changes the list of projects. `change` runs again if another process changes the list meanwhile.
pub async fn edit<T: Send + 'static>(
    client: &Client,
    change: impl FnOnce(&mut Vec<Project>) -> Result<T> + Clone + Send + 'static,
) -> Result<T> {
    let (outcome, saved) = try_edit(client, change).await?;
    Ok(saved.map(|()| outcome)?)
}

/// Returns the project that has or had this name, if there is one.
pub async fn find(client: &Client, name: &str) -> Result<Option<Project>> {
    Ok(list(client).await?.projects.into_iter().map(|it| it.project).find(|it| it.answers_to(name)))
}

/// Returns the project that has or had this name, or else a new one.
pub async fn named(client: &Client, name: &str) -> Result<Project> {
    Ok(find(client, name).await?.unwrap_or_else(|| Project::named(name)))
}

/// Returns the folder's project, and records it if it is new. The home folder and those above it have none.
pub async fn of_folder(client: &Client, folder: &Path, certainty: Certainty) -> Result<Option<Project>> {
    let folder = folder.to_owned();
    let Some(identity) = spawn_blocking(move || Identity::of(&folder)).await?? else { return Ok(None) };
    let place = move |projects: &mut Vec<Project>| {
        let is_doubtful = certainty == Certainty::Guessed && identity.repository.is_none();
        let is_project = !is_doubtful || matching::is_known(projects, &identity);
        Ok(is_project.then(|| matching::place(projects, &identity)))
    };
    match try_edit(client, place).await? {
        (project, Ok(())) => Ok(project),
        // Reading must still work with a token that may not write, and on a full disk.
        (project, Err(Error::Refused(refusal)))
            if [Code::Unauthorized, Code::Unavailable].contains(&refusal.code) =>
        {
            Ok(project)
        }
        (_, Err(error)) => Err(error.into()),
    }
}

/// Returns the project of a folder that an old conversation took place in, which may be gone by now.
pub async fn of_past_folder(client: &Client, folder: &Path, remote: Option<&str>) -> Result<Option<Project>> {
    if folder.is_dir() {
        return of_folder(client, folder, Certainty::Named).await;
    }
    // A deleted folder inside a repository, such as a work tree, belongs to that repository.
    let existing = folder.ancestors().find(|ancestor| ancestor.is_dir()).map(Path::to_owned);
    let around =
        spawn_blocking(move || existing.map_or(Ok(None), |existing| Identity::of(&existing))).await??;
    let identity = around.filter(|it| it.repository.is_some());
    let (folder, remote) = (folder.to_owned(), remote.and_then(remote::normalise));
    let place = move |projects: &mut Vec<Project>| {
        Ok(Some(match identity {
            Some(identity) => matching::place(projects, &identity),
            None => matching::place_missing(projects, &folder, remote),
        }))
    };
    edit(client, place).await
}
