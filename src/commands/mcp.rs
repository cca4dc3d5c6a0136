//! `mcp`: chooses the collections, and gives the server its way to the daemon.

use std::process::{Command, Stdio};
use std::sync::Arc;

use anyhow::{Context as _, Result};
use memoryd_formats::graph;
use memoryd_mcp::Tools;
use tokio::runtime::{Builder, Handle};

use crate::cli;
use crate::connect::{self, Role};
use crate::settings::Settings;

/// Its whole path, since two may share a name. All its work trees give the same.
fn repository() -> Option<String> {
    let mut git = Command::new("git");
    git.args(["rev-parse", "--path-format=absolute", "--git-common-dir"]).stdin(Stdio::null());
    let found = git.output().ok().filter(|output| output.status.success())?;
    let folder = String::from_utf8_lossy(&found.stdout);
    Some(folder.trim_end_matches('\n').trim_end_matches("/.git").to_owned())
}

pub fn serve(settings: Settings, cli::Mcp { project, graph }: cli::Mcp) -> Result<()> {
    // The reference server has one graph, wherever it starts.
    let project = project.or_else(|| (!graph).then(repository).flatten()).filter(|name| !name.is_empty());
    let tools = match (graph, project) {
        (true, None) => Tools::Graph(graph::COLLECTION.into()),
        (true, Some(project)) => Tools::Graph(format!("{}/{project}", graph::COLLECTION).into()),
        (false, project) => Tools::Memory(project.map(|project| format!("project:{project}").into())),
    };
    let settings = Arc::new(settings);
    let connect: memoryd_mcp::Connect = Box::new(move || {
        let (settings, runtime) = (Arc::clone(&settings), Handle::current());
        // Starting a daemon blocks, and the host's pings must be answered meanwhile.
        let connecting =
            tokio::task::spawn_blocking(move || runtime.block_on(connect::or_start(&settings, Role::Mcp)));
        Box::pin(async { connecting.await.context("cannot connect")? })
    });
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let served = runtime.block_on(memoryd_mcp::serve(tools, connect));
    // A read of standard input may be waiting still.
    runtime.shutdown_background();
    served
}
