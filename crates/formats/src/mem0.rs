//! Reads the output of mem0's `get_all`.

use anyhow::{Result, ensure};
use serde_json::json;

use crate::dates;
use crate::options::DateOrder;
use crate::parsed::{NO_TEXT, Parsed, ParsedMemory};
use crate::records::Record;

pub fn parse(mut record: Record, order: Option<DateOrder>) -> Result<Parsed> {
    if record.has("relationship") && !record.has("memory") {
        return Ok(Parsed::Skipped("in mem0's graph, which names no user"));
    }
    ensure!(record.has("memory"), "it has no `memory` field, which every mem0 result must have");
    let Some(text) = record.text("memory")?.filter(|text| !text.trim().is_empty()) else {
        return Ok(NO_TEXT);
    };
    // mem0 hides a memory once that day is over in UTC.
    let last_day = record.text("expirationdate")?.map(|day| dates::day("expiration_date", &day, order));
    let expires_at = last_day.map(|day| anyhow::Ok(format!("{}T00:00:00Z", day?.tomorrow()?))).transpose()?;
    let created_at = dates::read("created_at", &record.take("createdat"), order)?;
    let updated_at = dates::read("updated_at", &record.take("updatedat"), order)?;
    let author = match record.text("actorid")? {
        None => record.text("role")?,
        actor => actor,
    };
    // The text's hash and a search's score have no meaning here, so they are kept out of `meta`.
    record.take("hash");
    record.take("score");
    ["userid", "runid", "agentid"].into_iter().for_each(|name| record.inherit(name));
    let user = record.text("userid")?;
    let fields = json!({
        "key": record.text("id")?,
        "tier": "user",
        "session": record.text("runid")?,
        "agent": record.text("agentid")?,
        "author": author,
        "text": text,
        "updated_at": if updated_at.is_null() { &created_at } else { &updated_at },
        "created_at": created_at,
        "expires_at": expires_at,
        "meta": record.into_meta(),
    });
    Ok(Parsed::Memory(ParsedMemory { fields, user, identity: None }))
}
