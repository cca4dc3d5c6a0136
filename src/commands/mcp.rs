//! `mcp` chooses the tools, and gives the MCP server a function that connects to the daemon.

use anyhow::{Context as _, Result};
use memoryd_formats::graph;
use memoryd_mcp::{Options, Tools};
use tokio::runtime::{Builder, Handle};

use crate::cli;
use crate::connect::{self, Role};
use crate::global_flags::GlobalFlags;
use crate::settings::{Agents, Settings};

pub fn serve(flags: GlobalFlags, cli::Mcp { project, graph }: cli::Mcp) -> Result<()> {
    // An error in the settings is reported at once, so that the host shows it.
    let Agents { collections, redacts_secrets } = Settings::load(&flags)?.agents;
    let tools = if graph {
        // The reference server has one graph, wherever it starts.
        let suffix =
            project.filter(|name| !name.is_empty()).map(|name| format!("/{name}")).unwrap_or_default();
        Tools::Graph { collection: format!("{}{suffix}", graph::COLLECTION).into(), redacts_secrets }
    } else {
        Tools::Memory(Options { project, collections, redacts_secrets })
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
