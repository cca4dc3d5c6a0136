//! `link` and `unlink`. A link is kept in the record of the memory that it starts from.

use memoryd_db::Transaction;
use memoryd_index::Row;
use memoryd_protocol::{
    Code, Deleted, Edge, Error, Link, Linked, Memory, Name, Result, SUPERSEDES, Unlink, limits,
};

use super::common::spans_backends;

/// Returns false if the memory already has the link.
pub fn add_edge(memory: &mut Memory, edge: Edge) -> Result<bool> {
    if memory.edges().contains(&edge) {
        return Ok(false);
    }
    if memory.edges().len() >= limits::LINKS {
        return Err(Error::too_large(format!(
            "memory {} has its limit of {} links",
            memory.id,
            limits::LINKS
        )));
    }
    memory.links.get_or_insert_default().push(edge);
    Ok(true)
}

/// Returns the visible memory with this id in any store, or an error that names `argument`.
pub fn require_memory(txn: &Transaction<'_>, argument: &str, id: &Name) -> Result<Row> {
    let row = id.parse().ok().and_then(|id| txn.by_id(id)).filter(|row| row.is_visible(txn.now()));
    row.ok_or_else(|| {
        Error::new(Code::NotFound, format!("`{argument}` names no memory: {:?}", Error::excerpt(id)))
    })
}

pub fn set_superseded(txn: &mut Transaction<'_>, row: &Row, is_superseded: bool) -> Result<()> {
    if !txn.is_here(row) {
        return Err(spans_backends());
    }
    if row.is_superseded == is_superseded {
        return Ok(());
    }
    txn.touch(row.id, None, |record| record.memory.superseded = is_superseded.then_some(true))
}

pub fn link(txn: &mut Transaction<'_>, link: Link) -> Result<Linked> {
    let from = require_memory(txn, "from", &link.from)?;
    let to = require_memory(txn, "to", &link.to)?;
    if from.id == to.id {
        return Err(Error::invalid("`from` and `to` are the same memory"));
    }
    if &*link.r#type == SUPERSEDES {
        set_superseded(txn, &to, true)?;
    }
    let edge = Edge { r#type: link.r#type, to: to.id };
    let created = !from.links().contains(&edge)
        && txn.touch(from.id, None, |record| add_edge(&mut record.memory, edge))??;
    Ok(Linked { created })
}

pub fn unlink(txn: &mut Transaction<'_>, unlink: &Unlink) -> Result<Deleted> {
    let (Ok(from), Ok(to)) =
        (require_memory(txn, "from", &unlink.from), require_memory(txn, "to", &unlink.to))
    else {
        return Ok(Deleted { deleted: 0 });
    };
    let is_removed =
        |edge: &Edge| edge.to == to.id && unlink.r#type.as_ref().is_none_or(|wanted| *wanted == edge.r#type);
    if !from.links().iter().any(is_removed) {
        return Ok(Deleted { deleted: 0 });
    }
    let deleted =
        txn.touch(from.id, None, |record| record.memory.retain_edges(|edge| !is_removed(edge)))? as u64;

    let still_superseded =
        txn.rows(|table| table.linking_to(to.id)).any(|from| from.has_link(SUPERSEDES, to.id));
    if from.has_link(SUPERSEDES, to.id) && !still_superseded {
        set_superseded(txn, &to, false)?;
    }
    Ok(Deleted { deleted })
}
