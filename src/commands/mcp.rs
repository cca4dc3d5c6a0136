//! `mcp` chooses the collections, and gives the MCP server a function that connects to the daemon.

use std::process::{Command, Stdio};

use anyhow::{Context as _, Result};
use memoryd_formats::graph;
use memoryd_mcp::Tools;
use tokio::runtime::{Builder, Handle};

use crate::cli;
use crate::connect::{self, Role};
use crate::global_flags::GlobalFlags;
use crate::settings::Settings;

/// Returns the git repository's full path, since two may share a name. All its work trees return the same path.
fn repository() -> Option<String> {
    let mut git = Command::new("git");
    git.args(["rev-parse", "--path-format=absolute", "--git-common-dir"]).stdin(Stdio::null());
    let found = git.output().ok().filter(|output| output.status.success())?;
    let folder = String::from_utf8_lossy(&found.stdout);
    Some(folder.trim_end_matches('\n').trim_end_matches("/.git").to_owned())
}

pub fn serve(flags: GlobalFlags, cli::Mcp { project, graph }: cli::Mcp) -> Result<()> {
    // An error in the settings is reported at once, so that the host shows it.
    Settings::load(&flags)?;
    // The reference server has one graph, wherever it starts.
    let project = project.or_else(|| (!graph).then(repository).flatten()).filter(|name| !name.is_empty());
    let tools = match (graph, project) {
        (true, None) => Tools::Graph(graph::COLLECTION.into()),
        (true, Some(project)) => Tools::Graph(format!("{}/{project}", graph::COLLECTION).into()),
        (false, project) => Tools::Memory(project.map(|project| format!("project:{project}").into())),
    };
    let connect: memoryd_mcp::Connect = Box::new(move |host| {
        let (flags, runtime) = (flags.clone(), Handle::current());
        let role = Role::agent(host.unwrap_or_else(|| "memoryd-mcp".into()));
        // A host can run for days, so the settings are read for each connection.
        let connect = move || runtime.block_on(connect::or_start(&Settings::load(&flags)?, role));
        // Starting a daemon blocks, and the host's pings must be answered meanwhile.
        let connecting = tokio::task::spawn_blocking(connect);
        Box::pin(async { connecting.await.context("cannot connect")? })
    });
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let served = runtime.block_on(memoryd_mcp::serve(tools, connect));
    // A start of the daemon may still be under way.
    runtime.shutdown_background();
    served
}
