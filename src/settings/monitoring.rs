//! The settings of the alerts and the metrics.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Context, Result};
use memoryd_embed::{EmbedderConfig, Provider};

use super::resolver::Resolver;

#[derive(Clone, PartialEq)]
pub struct Alerting {
    pub command: Option<String>,
    /// A value of 0, here or in `backlog`, turns that alert off.
    pub min_free_mb: u64,
    pub backlog: u64,
}

fn loopback_address(text: &str) -> Result<SocketAddr> {
    let text = text.trim().to_lowercase().replace("localhost", "127.0.0.1");
    let address = text.parse().map(|port: u16| (Ipv4Addr::LOCALHOST, port).into()).or_else(|_| text.parse());
    let address = address.ok().filter(|address: &SocketAddr| address.ip().is_loopback());
    address.context("it must be a port, or a loopback address such as 127.0.0.1:9464")
}

pub fn alerting(resolver: &mut Resolver, embedding: &EmbedderConfig) -> Result<Alerting> {
    let backlog = resolver.number("alerts.backlog", 1000, 0..=1 << 53)?;
    Ok(Alerting {
        command: resolver
            .get("alerts.command", "", |text| Ok((!text.trim().is_empty()).then(|| text.into())))?,
        min_free_mb: resolver.number("alerts.min_free_mb", 512, 0..=1 << 40)?,
        backlog: if matches!(embedding.provider, Provider::None) { 0 } else { backlog },
    })
}

/// Returns whether other OS users may read the metrics.
pub fn shares_metrics(resolver: &mut Resolver) -> Result<bool> {
    resolver.boolean("metrics.allow_other_users", false)
}

pub fn metrics_address(resolver: &mut Resolver) -> Result<Option<SocketAddr>> {
    resolver.get("metrics.listen", "", |text| {
        (!text.trim().is_empty()).then(|| loopback_address(text)).transpose()
    })
}
