//! The MCP server, on standard input and output. It is a client of the daemon like any other.
//!
//! A request goes through `transport` and `message`, and its arguments through `router` and `arguments`.
//! `tools` has memoryd's own tools, and `graph` those of the reference knowledge-graph server. `workspace` finds the
//! project of a call.

mod arguments;
mod daemon;
mod graph;
mod message;
mod redaction;
mod router;
mod tools;
mod transport;
mod workspace;

use anyhow::Result;
use memoryd_client::protocol::Name;
use rmcp::service::ServerInitializeError;
use rmcp::{ServerHandler, ServiceExt};

pub use crate::daemon::Connect;
use crate::daemon::Daemon;
pub use crate::tools::Options;

pub enum Tools {
    Memory(Options),
    Graph { collection: Name, redacts_secrets: bool },
}

async fn run(server: impl ServerHandler) -> Result<()> {
    match server.serve(transport::Stdio::open()?).await {
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        running => Ok(running?.waiting().await.map(drop)?),
    }
}

/// Runs until the host closes standard input. `connect` is first called for the first tool call.
pub async fn serve(tools: Tools, connect: Connect) -> Result<()> {
    let daemon = Daemon::new(connect);
    match tools {
        Tools::Memory(options) => run(tools::Server::new(daemon, options)).await,
        Tools::Graph { collection, redacts_secrets } => {
            run(graph::Server::new(daemon, collection, redacts_secrets)).await
        }
    }
}
