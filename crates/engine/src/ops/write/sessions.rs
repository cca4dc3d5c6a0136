//! `session.prune` and `session.end`, and the place of a new turn in its session.

use foldhash::HashSet;
use memoryd_db::{Removal, Transaction};
use memoryd_index::Row;
use memoryd_protocol::{Cleared, Deleted, Memory, Name, PruneSession, Result, Tier};
use memoryd_records::DAY_MS;

/// A write corrects the dates of at most this many turns.
const MOST_REDATED: usize = 1000;

/// Returns a session's memories in a tier, newest first and including hidden ones.
fn of_session(txn: &Transaction<'_>, session: &Name, tier: Tier) -> Vec<Row> {
    let mut rows: Vec<Row> = txn.rows(|table| table.in_session(session, tier)).collect();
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
    let mut turns = of_session(txn, &prune.session, Tier::Session);
    // After the clock has jumped, a hidden turn may not have expired.
    if txn.clock().are_ttls_held() {
        turns.retain(|row| row.is_visible(txn.now()));
    }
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

/// Makes a new turn, which is dated now, sort after its session's earlier turns if the clock has moved back.
///
/// If the clock was briefly far ahead, the turns from that time are dated now. Otherwise it is unknown which
/// time is right, so no stored date changes, and the new turn takes the date of the latest one.
pub fn keep_turn_order(txn: &mut Transaction<'_>, memory: &mut Memory) -> Result<()> {
    let now = txn.now();
    let has_moved_back = memory.tier.is_per_session() && memory.id.time() > now;
    let Some(session) = memory.session.as_ref().filter(|_| has_moved_back) else { return Ok(()) };
    // A turn that its caller dated in the future has nothing to do with the clock.
    let (ahead, past): (Vec<Row>, Vec<Row>) = txn
        .rows(|table| table.in_session(session, memory.tier))
        .filter(|row| row.observed_at <= row.id.time())
        .partition(|row| row.observed_at > now);
    let times = || ahead.iter().map(|row| row.observed_at);
    let Some((first, last)) = times().min().zip(times().max()) else { return Ok(()) };
    let was_briefly_ahead = past.iter().any(|row| now - row.observed_at < first - now)
        && first - now > DAY_MS.max(last - first)
        && ahead.len() <= MOST_REDATED
        && ahead.iter().all(|row| row.observed_at == row.created_at);
    if !was_briefly_ahead {
        memory.observed_at = last;
        return Ok(());
    }
    for id in ahead.iter().map(|row| row.id).collect::<Vec<_>>() {
        txn.touch(id, None, |record| {
            record.memory.observed_at = now;
            record.memory.created_at = now;
            record.written_at = now;
        })?;
    }
    Ok(())
}
