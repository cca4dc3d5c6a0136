//! Finds the project of a call. Some hosts start the server outside the folder that they have open.

// The newest version of MCP deprecates roots, but hosts offer their folders in no other way.
#![allow(deprecated)]

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use memoryd_client::protocol::Project;
use memoryd_projects::Certainty;
use percent_encoding::percent_decode_str;
use rmcp::RoleServer;
use rmcp::service::RequestContext;
use tokio::sync::Mutex;
use tokio::time::timeout;

use crate::daemon::Daemon;

const ROOTS_TIMEOUT: Duration = Duration::from_secs(2);
/// Claude Code sets the first variable. Cursor sets the second, to its folders with commas between them.
const FOLDER_VARIABLES: [&str; 2] = ["CLAUDE_PROJECT_DIR", "WORKSPACE_FOLDER_PATHS"];

pub struct Workspace {
    /// The value of `--project`.
    fixed: Option<String>,
    /// The folders that the host has open, once it has been asked.
    roots: Mutex<Option<Vec<PathBuf>>>,
}

fn path_of(uri: &str) -> Option<PathBuf> {
    let path = uri.strip_prefix("file://")?.trim_start_matches("localhost");
    Some(percent_decode_str(path).decode_utf8().ok()?.into_owned().into())
}

fn folders_in_variables() -> Vec<PathBuf> {
    let values = FOLDER_VARIABLES.iter().flat_map(env::var);
    values
        .flat_map(|value| {
            [&*value].into_iter().chain(value.split(',')).map(PathBuf::from).collect::<Vec<_>>()
        })
        .collect()
}

impl Workspace {
    pub fn new(fixed: Option<String>) -> Self {
        Self { fixed, roots: Mutex::default() }
    }

    /// Asks the host for its folders, unless it has been asked since they last changed.
    pub async fn ask_host(&self, context: &RequestContext<RoleServer>) {
        let mut roots = self.roots.lock().await;
        let has_roots = context.client_capabilities().is_some_and(|it| it.roots.is_some());
        if roots.is_none() && has_roots && self.fixed.is_none() {
            let listed = timeout(ROOTS_TIMEOUT, context.peer.list_roots()).await.into_iter().flatten();
            *roots = Some(listed.flat_map(|it| it.roots).filter_map(|root| path_of(&root.uri)).collect());
        }
    }

    pub async fn forget_roots(&self) {
        *self.roots.lock().await = None;
    }

    /// Returns the folder that the call names, or else the host's first, or else the working directory.
    async fn folder(&self, given: Option<&str>) -> Result<Option<(PathBuf, Certainty)>> {
        let given =
            given.map(str::trim).filter(|it| !it.is_empty()).map(|it| path_of(it).unwrap_or(it.into()));
        let roots = self.roots.lock().await.clone().unwrap_or_default();
        let choose = move || {
            let offered =
                roots.into_iter().chain(folders_in_variables()).find(|it| it.is_absolute() && it.is_dir());
            // Models often give "." for the folder that the host has open.
            if let Some(given) = given.filter(|it| it != ".") {
                ensure!(
                    given.is_absolute() && given.is_dir(),
                    "`folder` must be the full path of a folder that exists"
                );
                return Ok(Some((given, Certainty::Named)));
            }
            let guessed = || Some((env::current_dir().ok()?, Certainty::Guessed));
            Ok(offered.map(|folder| (folder, Certainty::Named)).or_else(guessed))
        };
        tokio::task::spawn_blocking(choose).await?
    }

    pub async fn project(&self, daemon: &Daemon, folder: Option<&str>) -> Result<Option<Project>> {
        match self.fixed.as_deref() {
            Some("") => Ok(None),
            Some(name) => daemon
                .run(|client| async move { memoryd_projects::named(&client, name).await })
                .await
                .map(Some),
            None => {
                let Some((folder, certainty)) = &self.folder(folder).await? else { return Ok(None) };
                daemon.run(|client| async move { memoryd_projects::of_folder(&client, folder, *certainty).await }).await
            }
        }
    }

    /// Whether a call's `folder` would give it a project.
    pub fn takes_folder(&self) -> bool {
        self.fixed.is_none()
    }
}
