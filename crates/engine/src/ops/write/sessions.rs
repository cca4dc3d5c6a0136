//! `session.prune` and `session.end`.

use foldhash::HashSet;
use memoryd_db::{Removal, Transaction};
use memoryd_index::Row;
use memoryd_protocol::{Cleared, Deleted, Name, PruneSession, Result, Tier};

/// Returns a session's memories in a tier, newest first and including hidden ones.
fn of_session(txn: &Transaction<'_>, session: &Name, tier: Tier) -> Vec<Row> {
    let mut rows: Vec<Row> =
        txn.rows(|table| table.in_session(session)).filter(|row| row.tier == tier).cloned().collect();
    rows.sort_by_key(|row| std::cmp::Reverse(row.position()));
    rows
}

/// Removes the rows, and returns how many were visible.
fn clear(txn: &mut Transaction<'_>, rows: impl IntoIterator<Item = Row>) -> u64 {
    let mut cleared = 0;
    for row in rows {
        if let Some(row) = txn.visible(Some(row)) {
            txn.remove(row, Removal::Clear);
            cleared += 1;
        }
    }
    cleared
}

/// Pinned turns stay, and so does a tool call or result whose partner stays.
pub fn prune_session(txn: &mut Transaction<'_>, prune: &PruneSession) -> Deleted {
    let turns = of_session(txn, &prune.session, Tier::Session);
    let visible = turns.iter().filter(|row| row.is_visible(txn.now()));
    let kept = (0..).zip(visible).filter(|(rank, row)| *rank < prune.keep_last || row.is_pinned());
    let kept: HashSet<_> = kept.flat_map(|(_, row)| txn.with_partners(row)).map(|row| row.id).collect();
    Deleted { deleted: clear(txn, turns.into_iter().filter(|row| !kept.contains(&row.id))) }
}

pub fn end_session(txn: &mut Transaction<'_>, session: Name) -> Result<Cleared> {
    let cleared = clear(txn, of_session(txn, &session, Tier::Working));
    txn.finish()?;
    txn.log_session_end(session);
    Ok(Cleared { cleared })
}
