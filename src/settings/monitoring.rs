//! The settings of the alerts and the metrics.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Context, Result};
use memoryd_embed::{Choice, Runner};

use super::Resolver;

#[derive(Clone, PartialEq)]
pub struct Alerting {
    pub command: Option<String>,
    /// Either is 0 for no such alert.
    pub min_free_mb: u64,
    pub backlog: u64,
}

fn loopback_address(text: &str) -> Result<SocketAddr> {
    let text = text.trim().to_lowercase().replace("localhost", "127.0.0.1");
    let address = text.parse().map(|port: u16| (Ipv4Addr::LOCALHOST, port).into()).or_else(|_| text.parse());
    let address = address.ok().filter(|address: &SocketAddr| address.ip().is_loopback());
    address.context("it must be a port, or a loopback address such as 127.0.0.1:9464")
}

impl Resolver {
    pub(super) fn alerting(&mut self, embedding: &Choice) -> Result<Alerting> {
        let backlog = self.number("alerts.backlog", 1000, 0..=1 << 53)?;
        Ok(Alerting {
            command: self
                .get("alerts.command", "", |text| Ok((!text.trim().is_empty()).then(|| text.into())))?,
            min_free_mb: self.number("alerts.min_free_mb", 512, 0..=1 << 40)?,
            backlog: if matches!(embedding.runner, Runner::None) { 0 } else { backlog },
        })
    }

    pub(super) fn metrics_address(&mut self) -> Result<Option<SocketAddr>> {
        self.get("metrics.listen", "", |text| {
            (!text.trim().is_empty()).then(|| loopback_address(text)).transpose()
        })
    }
}
