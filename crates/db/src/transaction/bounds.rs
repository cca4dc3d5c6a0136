//! Chooses the memories to evict from a collection that would exceed its bounds.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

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
    // This estimate counts a rewritten memory twice, but it saves most writes a scan of every row.
    let [stored, added] = [committed, &changes.rows].map(|table| table.size_of(scope));
    if is_within(settings, (stored.0 + added.0, stored.1 + added.1)) {
        return Ok(Vec::new());
    }
    let rows: Vec<&Row> = changes.rows_over(committed, |table| table.in_scope(scope)).collect();
    let mut size = (rows.len() as u64, rows.iter().map(|row| u64::from(row.derived.bytes)).sum());
    let rank = |row: &Row| {
        let priority = match settings.evict {
            Evict::Oldest => (0, 0),
            Evict::LeastImportant => (row.importance().abs().to_bits(), 0),
            Evict::LeastUsed => {
                let (uses, last_used) = changes.user.usage.of(row.id);
                (uses, last_used.max(row.derived.written_at))
            }
        };
        (row.is_visible(now), written.contains_key(&row.id), priority, row.position())
    };
    let mut queue: BinaryHeap<_> =
        rows.iter().enumerate().map(|(at, row)| Reverse((rank(row), at))).collect();

    let mut victims = Vec::new();
    let mut chosen = HashSet::default();
    while !is_within(settings, size) {
        let Some(Reverse((_, at))) = queue.pop() else { return Err(collection_full(settings)) };
        let group = if rows[at].is_visible(now) {
            changes.with_partners(committed, rows[at])
        } else {
            vec![rows[at]]
        };
        if group.iter().any(|row| row.is_visible(now) && (row.is_pinned() || Some(row.id) == newest)) {
            continue;
        }
        for row in group.into_iter().filter(|row| chosen.insert(row.id)) {
            if row.scope() == *scope {
                size = (size.0 - 1, size.1 - u64::from(row.derived.bytes));
            }
            victims.push(row.clone());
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
