//! `session.prune` and `session.end`.

use foldhash::HashSet;
use memoryd_index::Row;
use memoryd_protocol::{Cleared, Deleted, Name, PruneSession, Result, Tier};

use crate::transaction::{Removal, Transaction};

impl Transaction<'_> {
    /// Hidden ones too, newest first.
    fn of_session(&self, session: &Name, tier: Tier) -> Vec<Row> {
        let mut rows: Vec<Row> =
            self.rows(|table| table.in_session(session)).filter(|row| row.tier == tier).cloned().collect();
        rows.sort_by_key(|row| std::cmp::Reverse(row.position()));
        rows
    }

    /// Counts those that were visible.
    fn clear(&mut self, rows: impl IntoIterator<Item = Row>) -> u64 {
        let mut cleared = 0;
        for row in rows {
            if let Some(row) = self.visible(Some(row)) {
                self.remove(row, Removal::Clear);
                cleared += 1;
            }
        }
        cleared
    }

    /// Pinned turns stay, and so does a tool call or result whose partner stays.
    pub(super) fn prune_session(&mut self, prune: &PruneSession) -> Deleted {
        let turns = self.of_session(&prune.session, Tier::Session);
        let visible = turns.iter().filter(|row| row.is_visible(self.now));
        let kept = (0..).zip(visible).filter(|(rank, row)| *rank < prune.keep_last || row.is_pinned());
        let kept: HashSet<_> = kept.flat_map(|(_, row)| self.with_partners(row)).map(|row| row.id).collect();
        Deleted { deleted: self.clear(turns.into_iter().filter(|row| !kept.contains(&row.id))) }
    }

    pub(super) fn end_session(&mut self, session: Name) -> Result<Cleared> {
        let cleared = self.clear(self.of_session(&session, Tier::Working));
        self.finish()?;
        self.staged.ended_sessions.push((self.staged.changes.len(), session));
        Ok(Cleared { cleared })
    }
}
