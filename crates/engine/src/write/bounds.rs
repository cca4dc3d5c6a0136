//! Keeps collections within their bounds, in the same commit as the write that would pass them.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use foldhash::{HashMap, HashSet};
use memoryd_index::{Row, Scope};
use memoryd_protocol::{Code, CollectionSettings, Error, EventType, Evict, Id, Result};

use crate::transaction::{Removal, Transaction};

pub fn is_within(settings: &CollectionSettings, (items, bytes): (u64, u64)) -> bool {
    settings.max_items.is_none_or(|most| items <= most) && settings.max_bytes.is_none_or(|most| bytes <= most)
}

impl Transaction<'_> {
    /// Makes room for the memories written since `mark`.
    pub(crate) fn keep_bounds(&mut self, mark: usize) -> Result<()> {
        let puts = self.staged.changes[mark..].iter().filter(|change| change.event == Some(EventType::Put));
        let written: Vec<&Row> = puts.map(|change| &change.row).collect();
        let order: HashMap<Id, usize> = written.iter().map(|row| row.id).zip(1..).collect();
        let last_of_scope: HashMap<Scope, Id> = written.iter().map(|row| (row.scope(), row.id)).collect();
        for scope in last_of_scope.keys().collect::<BTreeSet<_>>() {
            let settings = self.policy.collection(scope.0, &scope.1);
            for row in self.choose_victims(scope, &settings, &order, Some(last_of_scope[scope]))? {
                let removal = if row.is_visible(self.now) { Removal::Evict } else { Removal::Expire };
                self.remove(row, removal);
            }
        }
        Ok(())
    }

    /// Brings every part of a collection within new bounds.
    pub(super) fn apply_bounds(&mut self, settings: &CollectionSettings) -> Result<()> {
        let is_part = |scope: &&Scope| scope.0 == settings.tier && scope.1 == settings.collection;
        let scopes: Vec<Scope> = self.index.table().scopes().filter(is_part).cloned().collect();
        for scope in scopes {
            for row in self.choose_victims(&scope, settings, &HashMap::default(), None)? {
                self.remove(row, Removal::Evict);
            }
        }
        Ok(())
    }

    /// A tool call with its results, or any other memory by itself.
    pub(super) fn with_partners<'t>(&'t self, row: &'t Row) -> Vec<&'t Row> {
        row.call().map_or_else(|| vec![row], |call| self.rows(|table| table.by_call(&call)).collect())
    }

    /// Hidden memories go first. Those just `written` go last, and `newest` never: a write that is
    /// acknowledged must not be the one thing thrown away to make room for it.
    fn choose_victims(
        &self,
        scope: &Scope,
        settings: &CollectionSettings,
        written: &HashMap<Id, usize>,
        newest: Option<Id>,
    ) -> Result<Vec<Row>> {
        // This counts a rewritten memory twice, and spares most writes a look at every row.
        let [stored, staged] = [self.index.table(), &self.staged.rows].map(|table| table.size_of(scope));
        if is_within(settings, (stored.0 + staged.0, stored.1 + staged.1)) {
            return Ok(Vec::new());
        }
        let rows: Vec<&Row> = self.rows(|table| table.in_scope(scope)).collect();
        let mut size = (rows.len() as u64, rows.iter().map(|row| u64::from(row.books.bytes)).sum());
        let rank = |row: &Row| {
            let worth = match settings.evict {
                Evict::Oldest => (0, 0),
                Evict::LeastImportant => (row.importance().abs().to_bits(), 0),
                Evict::LeastUsed => {
                    let (uses, last_used) = self.staged.user.usage.of(row.id);
                    (uses, last_used.max(row.books.written_at))
                }
            };
            (row.is_visible(self.now), written.contains_key(&row.id), worth, row.position())
        };
        let mut queue: BinaryHeap<_> =
            rows.iter().enumerate().map(|(at, row)| Reverse((rank(row), at))).collect();

        let (mut victims, mut chosen) = (Vec::new(), HashSet::default());
        while !is_within(settings, size) {
            let Some(Reverse((_, at))) = queue.pop() else { return Err(full(settings)) };
            let group =
                if rows[at].is_visible(self.now) { self.with_partners(rows[at]) } else { vec![rows[at]] };
            if group.iter().any(|row| row.is_visible(self.now) && (row.is_pinned() || Some(row.id) == newest))
            {
                continue;
            }
            for row in group.into_iter().filter(|row| chosen.insert(row.id)) {
                if row.scope() == *scope {
                    size = (size.0 - 1, size.1 - u64::from(row.books.bytes));
                }
                victims.push(row.clone());
            }
        }
        Ok(victims)
    }
}

fn full(settings: &CollectionSettings) -> Error {
    let bounds = [("max_items", settings.max_items), ("max_bytes", settings.max_bytes)];
    let bounds: Vec<_> =
        bounds.iter().filter_map(|(name, bound)| Some(format!("`{name}` {}", (*bound)?))).collect();
    let (collection, bounds) = (&*settings.collection, bounds.join(" and "));
    let problem =
        "what it cannot evict is too much: pinned memories, the one being written, and their tool calls";
    Error::new(Code::QuotaExceeded, format!("collection {collection:?} has {bounds}, and {problem}"))
}
