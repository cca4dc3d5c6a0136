//! `cypher`.

use anyhow::Result;
use memoryd_protocol::{Cypher, Decode, Memory, Raw, Rows};

use super::context::Context;
use crate::{cli, output};

fn describe_cell(cell: Raw<'_>) -> Result<String> {
    match (cell.get("memory").and_then(|memory| Memory::decode(memory).ok()), cell.as_str()) {
        (Some(memory), _) => Ok(format!("{}  {}", memory.id, output::one_line(&memory)?)),
        (None, Some(text)) => Ok(text.into()),
        (None, None) => output::json_text(&memoryd_protocol::Packed::decode(cell)?),
    }
}

fn describe(Rows { rows, truncated }: &Rows) -> Result<String> {
    let mut parts = Vec::new();
    for row in rows {
        let cells = row
            .raw()
            .entries()
            .map(|(name, cell)| Ok((name.as_str().unwrap_or_default(), describe_cell(cell)?)));
        parts.push(output::table(cells.collect::<Result<Vec<_>>>()?));
    }
    parts.extend(truncated.then(|| "There are more rows; raise --limit".into()));
    Ok(if parts.is_empty() { "No rows".into() } else { parts.join("\n\n") })
}

pub async fn run(context: &Context, cli::Cypher { query, limit, timeout, tier }: cli::Cypher) -> Result<()> {
    context.show(
        &context.client().await?.cypher(&Cypher { query, tier, limit, timeout_ms: timeout }).await?,
        describe,
    )
}
