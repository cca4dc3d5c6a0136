//! A `put` with `similar`: the write, and then a search for the earlier memories that it may outdate.
//!
//! The search is an ordinary read, so no writer waits for it and a receipt never holds other memories' text.

use std::sync::Arc;

use memoryd_db::{Db, Dispatch};
use memoryd_protocol::{Decode, Fields, Packed, Put, Result, Selection, Similar, Step, Stored};
use serde_json::json;

use super::read::recall;
use super::write::request::{Caller, Write};
use super::write::submit::{prepare, submit};
use crate::models::Models;

/// Selects the memories of the same tier and collection that were not observed after this one.
fn earlier_than(fields: &Fields) -> Result<Selection> {
    let filter = fields.observed_at.map(|time| Packed::new(&json!({"observed_at": {"$lte": time}})));
    Ok(Selection {
        tiers: Some(vec![fields.place.tier()]),
        collections: Some(vec![fields.place.collection()]),
        session: None,
        r#where: filter.transpose()?,
    })
}

pub async fn put_similar(db: &Db, models: &Arc<Models>, caller: Caller, put: Put) -> Result<Stored> {
    let user = caller.user.clone();
    let limit = put.similar;
    let selection = earlier_than(&put.fields)?;
    let prepared = prepare(db, caller, Write::One(Step::Put(put).into())).await?;
    let reply = submit(db, models, prepared, Dispatch::Queued).await.await?;
    let stored = Stored::decode(reply.raw())?;

    let similar = Similar { limit, selection, peek: Some(true), ..Similar::to(stored.id.to_string()) };
    // The memory is stored, so a search that fails must not make the write look failed.
    Ok(match recall::similar(db, models, &user, similar).await {
        Ok(found) => Stored { similar: Some(found.hits), notice: found.notice, ..stored },
        Err(error) => {
            let notice = Some(format!("similar memories could not be found: {}", error.message));
            Stored { similar: Some(Vec::new()), notice, ..stored }
        }
    })
}
