//! The MCP server, on standard input and output. It is a client of the daemon like any other.
//!
//! A request goes through `transport` and `message`, and its arguments through `router` and `arguments`.
//! `tools` has memoryd's own tools, and `graph` those of the reference knowledge-graph server.

mod arguments;
mod daemon;
mod graph;
mod message;
mod render;
mod router;
mod tools;
mod transport;

use anyhow::Result;
use memoryd_client::protocol::Name;
use rmcp::service::ServerInitializeError;
use rmcp::{ServerHandler, ServiceExt};

pub use crate::daemon::Connect;
use crate::daemon::Daemon;

pub enum Tools {
    /// With the collection of the project, if there is one.
    Memory(Option<Name>),
    /// With the collection that holds the graph.
    Graph(Name),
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
        Tools::Memory(project) => run(tools::Server::new(daemon, project)).await,
        Tools::Graph(collection) => run(graph::Server::new(daemon, collection)).await,
    }
}
