//! Links: making them, removing them, and what follows when their target goes.
//!
//! A link is kept in the record of the memory that it starts from.

use memoryd_index::Row;
use memoryd_protocol::{
    Code, DETECTED_IN, Deleted, Edge, Error, Id, Link, Linked, Memory, Name, Result, SUPERSEDES, Unlink,
    limits,
};

use super::spans_backends;
use crate::transaction::{Removal, Transaction};

/// False if the memory had it already.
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

impl Transaction<'_> {
    /// The visible memory with this id, in any store.
    pub(super) fn named(&self, argument: &str, id: &Name) -> Result<Row> {
        let row = id.parse().ok().and_then(|id| self.by_id(id)).filter(|row| row.is_visible(self.now));
        row.ok_or_else(|| {
            Error::new(Code::NotFound, format!("`{argument}` names no memory: {:?}", Error::excerpt(id)))
        })
    }

    pub(super) fn set_superseded(&mut self, row: &Row, is_superseded: bool) -> Result<()> {
        if !self.is_here(row) {
            return Err(spans_backends());
        }
        if row.is_superseded == is_superseded {
            return Ok(());
        }
        self.touch(row.id, None, |record| record.memory.superseded = is_superseded.then_some(true))
    }

    pub(super) fn link(&mut self, link: Link) -> Result<Linked> {
        let (from, to) = (self.named("from", &link.from)?, self.named("to", &link.to)?);
        if from.id == to.id {
            return Err(Error::invalid("`from` and `to` are the same memory"));
        }
        if &*link.r#type == SUPERSEDES {
            self.set_superseded(&to, true)?;
        }
        let edge = Edge { r#type: link.r#type, to: to.id };
        let created = !from.links().contains(&edge)
            && self.touch(from.id, None, |record| add_edge(&mut record.memory, edge))??;
        Ok(Linked { created })
    }

    pub(super) fn unlink(&mut self, unlink: &Unlink) -> Result<Deleted> {
        let (Ok(from), Ok(to)) = (self.named("from", &unlink.from), self.named("to", &unlink.to)) else {
            return Ok(Deleted { deleted: 0 });
        };
        let goes = |edge: &Edge| {
            edge.to == to.id && unlink.r#type.as_ref().is_none_or(|wanted| *wanted == edge.r#type)
        };
        if !from.links().iter().any(goes) {
            return Ok(Deleted { deleted: 0 });
        }
        let deleted =
            self.touch(from.id, None, |record| record.memory.retain_edges(|edge| !goes(edge)))? as u64;

        let supersedes_it = |edge: &Edge| edge.to == to.id && &*edge.r#type == SUPERSEDES;
        let still_superseded =
            self.rows(|table| table.linking_to(to.id)).flat_map(Row::links).any(supersedes_it);
        if from.links().iter().any(supersedes_it) && !still_superseded {
            self.set_superseded(&to, false)?;
        }
        Ok(Deleted { deleted })
    }

    /// Removes this store's links to a memory that is gone. If it went on purpose, so do the findings
    /// that were detected in it and nowhere else.
    pub(crate) fn cut_links_to(&mut self, gone: Id, on_purpose: bool) -> Result<()> {
        let linkers: Vec<Row> =
            self.rows(|table| table.linking_to(gone)).filter(|row| self.is_here(row)).cloned().collect();
        for row in linkers {
            let mut sources = row.links().iter().filter(|edge| &*edge.r#type == DETECTED_IN).peekable();
            if on_purpose && sources.peek().is_some() && sources.all(|edge| edge.to == gone) {
                self.remove(row, Removal::Delete);
            } else {
                self.touch(row.id, None, |record| record.memory.retain_edges(|edge| edge.to != gone))?;
            }
        }
        Ok(())
    }
}
