//! The settings of the hooks and the MCP server.

use anyhow::{Context, Result};
use memoryd_protocol::Name;
use toml::de::DeValue;

use super::resolver::Resolver;

pub struct Agents {
    /// The collections that agents may use, besides their project's and `default`.
    pub collections: Vec<Name>,
    pub redacts_secrets: bool,
}

/// Parses a TOML list of names. One name may stand alone.
fn names(text: &str) -> Result<Vec<Name>> {
    if !text.starts_with('[') {
        return Ok(Some(text.trim()).filter(|name| !name.is_empty()).map(Into::into).into_iter().collect());
    }
    let parsed = DeValue::parse(text).ok();
    let items = parsed.as_ref().and_then(|list| list.get_ref().as_array());
    let names =
        items.and_then(|items| items.iter().map(|it| it.get_ref().as_str().map(Name::from)).collect());
    names.context("it must be a list of names, such as [\"notes\"]")
}

pub fn agents(resolver: &mut Resolver) -> Result<Agents> {
    Ok(Agents {
        collections: resolver.get("agents.collections", "[]", names)?,
        redacts_secrets: resolver.boolean("agents.redact_secrets", true)?,
    })
}
