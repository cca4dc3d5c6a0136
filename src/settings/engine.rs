//! The settings of the engine and its backends.

use std::time::Duration;

use anyhow::{Result, anyhow};
use memoryd_backends::BackendSpec;
use memoryd_engine::Config;
use memoryd_protocol::Tier;

use super::resolver::Resolver;
use crate::time;

pub fn engine_config(resolver: &mut Resolver) -> Result<Config> {
    let mut config = Config::default();
    let format_ms = |ms: i64| format!("{:#}", jiff::SignedDuration::from_millis(ms));
    config.memory_limit_mb = resolver.number("memory_limit_mb", config.memory_limit_mb, 32..=1 << 24)?;
    config.gc_threshold = resolver.number("gc_threshold", config.gc_threshold, 0.1..=1.0)?;
    config.allow_volatile = resolver.boolean("allow_volatile", false)?;
    config.require_token = resolver.boolean("require_token", false)?;
    config.collect_figures = resolver.boolean("collect_figures", true)?;
    config.quota.max_memories = Some(resolver.number("quota.max_memories", 0, 0..=1 << 53)?);
    config.quota.max_bytes = Some(resolver.number("quota.max_bytes", 0, 0..=1 << 53)?);
    for &tier in Tier::ALL {
        let default = config.retention.of(tier).map_or_else(|| "forever".into(), format_ms);
        let parse = |text: &str| {
            (!text.eq_ignore_ascii_case("forever"))
                .then(|| Ok(time::parse_duration(text)?.try_into()?))
                .transpose()
        };
        config.retention.set(tier, resolver.get(&format!("retention.{tier}"), default, parse)?);
    }
    config.compression.level = resolver.number("compression.level", config.compression.level, 0..=19)?;
    config.compression.min_size =
        resolver.number("compression.min_size", config.compression.min_size, 0..=1 << 30)?;
    config.cache_mb = resolver.number("cache.size_mb", config.cache_mb, 0..=1 << 24)?;
    let ttl_ms =
        resolver.get("cache.ttl", format_ms(config.cache_ttl.as_millis() as i64), time::parse_duration)?;
    // The cache accepts a TTL of at most a thousand years.
    config.cache_ttl = Duration::from_millis(ttl_ms.min(1 << 42));
    Ok(config)
}

/// Returns each backend in use, with its tiers.
pub fn backends(resolver: &mut Resolver, default: &BackendSpec) -> Result<Vec<(BackendSpec, Vec<Tier>)>> {
    let mut backends: Vec<(BackendSpec, Vec<Tier>)> = Vec::new();
    for &tier in Tier::ALL {
        let name = format!("tiers.{tier}");
        let own = resolver.get(&name, default, parse_backend)?;
        // The default was formatted without its password, so the parsed copy cannot be used.
        let is_own = resolver.source_of(&name).is_some_and(|it| it.source == "file");
        let spec = if is_own { own } else { default.clone() };
        resolver.redact(&name, &spec);
        match backends.iter_mut().find(|(used, _)| *used == spec) {
            Some((_, tiers)) => tiers.push(tier),
            None => backends.push((spec, vec![tier])),
        }
    }
    Ok(backends)
}

pub fn parse_backend(name: &str) -> Result<BackendSpec> {
    name.parse().map_err(|problem: String| anyhow!(problem))
}
