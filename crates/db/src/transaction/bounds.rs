//! Chooses the memories to evict from a collection that would exceed its bounds.

use foldhash::{HashMap, HashSet};
use memoryd_index::{Row, Scope, Table};
use memoryd_protocol::{Code, CollectionSettings, Error, Evict, Id, Millis, Result};

use super::changes::PendingChanges;

pub fn is_within(settings: &CollectionSettings, (items, bytes): (u64, u64)) -> bool {
    settings.max_items.is_none_or(|most| items <= most) && settings.max_bytes.is_none_or(|most| bytes <= most)
}

/// Evicts hidden memories first, and those just `written` last. It never evicts `newest`, because an
/// acknowledged write must not be discarded to make room for itself.
pub(crate) fn choose_victims(
    committed: &Table,
    changes: &PendingChanges,
    now: Millis,
    scope: &Scope,
    settings: &CollectionSettings,
    written: &HashMap<Id, usize>,
    newest: Option<Id>,
) -> Result<Vec<Row>> {
    // This counts a rewritten memory twice, which is corrected only if that matters.
    let [stored, added] = [committed, &changes.rows].map(|table| table.size_of(scope));
    let mut size = (stored.0 + added.0, stored.1 + added.1);
    if is_within(settings, size) {
        return Ok(Vec::new());
    }
    let without = |size: (u64, u64), row: &Row| {
        if row.scope() == *scope { (size.0 - 1, size.1 - u64::from(row.derived.bytes)) } else { size }
    };
    size = changes
        .latest
        .keys()
        .filter_map(|&id| committed.by_id(id))
        .fold(size, |size, row| without(size, &row));

    let priority = |row: &Row| match settings.evict {
        Evict::Oldest => (0, 0),
        Evict::LeastImportant => (row.importance().abs().to_bits(), 0),
        Evict::LeastUsed => {
            let (uses, last_used) = changes.user.usage.of(row.id);
            (uses, last_used.max(row.derived.written_at))
        }
    };
    let rank =
        |row: &Row| (row.is_visible(now), written.contains_key(&row.id), priority(row), row.position());
    let is_unchanged = |row: &Row| !changes.latest.contains_key(&row.id);
    // The table keeps its memories in order, except those that are hidden or changed.
    let mut others: Vec<Row> = changes
        .rows
        .in_scope(scope)
        .chain(committed.hidden_in_scope(scope, now).filter(is_unchanged))
        .collect();
    others.sort_by_cached_key(rank);
    let mut others = others.into_iter().peekable();
    let next = |after| committed.next_to_evict(scope, settings.evict, after, priority);
    let in_order = std::iter::successors(next(None), |(rank, _)| next(Some(*rank))).map(|(_, row)| row);
    let mut in_order = in_order.filter(|row| row.is_visible(now) && is_unchanged(row)).peekable();

    let mut victims = Vec::new();
    let mut chosen = HashSet::default();
    while !is_within(settings, size) {
        let other = others.next_if(|other| in_order.peek().is_none_or(|row| rank(other) < rank(row)));
        let row = other.or_else(|| in_order.next()).ok_or_else(|| collection_full(settings))?;
        let group = if row.is_visible(now) { changes.with_partners(committed, &row) } else { vec![row] };
        if group.iter().any(|row| row.is_visible(now) && (row.is_pinned() || Some(row.id) == newest)) {
            continue;
        }
        for row in group.into_iter().filter(|row| chosen.insert(row.id)) {
            size = without(size, &row);
            victims.push(row);
        }
    }
    Ok(victims)
}

fn collection_full(settings: &CollectionSettings) -> Error {
    let bounds = [("max_items", settings.max_items), ("max_bytes", settings.max_bytes)];
    let bounds: Vec<_> =
        bounds.iter().filter_map(|(name, bound)| Some(format!("`{name}` {}", (*bound)?))).collect();
    let collection = &*settings.collection;
    let bounds = bounds.join(" and ");
    let problem = "it is filled by memories that cannot be evicted: pinned memories, the one being written, and their tool calls";
    Error::new(Code::QuotaExceeded, format!("collection {collection:?} has {bounds}, and {problem}"))
}
