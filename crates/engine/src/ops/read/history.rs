//! `history`: the memories that one memory has superseded, and those that have superseded it.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use memoryd_db::{Db, Projection};
use memoryd_index::{Row, Table, VersionRef};
use memoryd_protocol::{Chain, Code, Error, History, Id, Millis, Result, SUPERSEDES, UserId, limits};

use super::search::{REPLY_BYTES, find_row};

fn predecessors(row: &Row) -> impl Iterator<Item = Id> {
    row.links().iter().filter(|edge| &*edge.r#type == SUPERSEDES).map(|edge| edge.to)
}

/// Collects the memories that come before and after `start`, and returns whether the limit left some out.
fn collect(table: &Table, start: Row, now: Millis) -> (HashMap<Id, Row>, bool) {
    let later = |row: &Row| -> Vec<Row> {
        table.linking_to(row.id).filter(|other| predecessors(other).any(|id| id == row.id)).collect()
    };
    let earlier = |row: &Row| -> Vec<Row> { predecessors(row).filter_map(|id| table.by_id(id)).collect() };
    let mut found = HashMap::from_iter([(start.id, start.clone())]);
    for neighbours in [&later as &dyn Fn(&Row) -> Vec<Row>, &earlier] {
        let mut pending = vec![start.clone()];
        let mut seen = HashSet::from_iter([start.id]);
        while let Some(row) = pending.pop() {
            for next in neighbours(&row) {
                if !next.is_visible(now) || !seen.insert(next.id) {
                    continue;
                }
                if found.len() == limits::PAGE_MEMORIES {
                    return (found, true);
                }
                found.insert(next.id, next.clone());
                pending.push(next);
            }
        }
    }
    (found, false)
}

/// Puts each memory before those that it supersedes. Time decides the rest, and breaks a cycle.
fn newest_first(rows: &HashMap<Id, Row>) -> Vec<VersionRef> {
    let time = |id: Id| (rows[&id].observed_at, id);
    let mut successors: HashMap<Id, usize> = HashMap::default();
    for id in rows.values().flat_map(predecessors) {
        *successors.entry(id).or_default() += 1;
    }
    let (mut waiting, mut ready): (BTreeSet<_>, BTreeSet<_>) =
        rows.keys().map(|&id| time(id)).partition(|(_, id)| successors.contains_key(id));
    let mut order = Vec::with_capacity(rows.len());
    while let Some((_, id)) = ready.pop_last().or_else(|| waiting.pop_last()) {
        order.push(rows[&id].version_ref());
        for earlier in predecessors(&rows[&id]).filter(|id| rows.contains_key(id)) {
            let left = successors.entry(earlier).or_default();
            *left = left.saturating_sub(1);
            if *left == 0 {
                ready.extend(waiting.take(&time(earlier)));
            }
        }
    }
    order
}

pub async fn history(db: &Db, user: &UserId, history: History) -> Result<Chain> {
    let projection = Projection::new(&history.fields, None);
    db.read(&db.user(user).await?, move |reader| {
        reader.consistently(|| {
            let index = reader.index();
            let now = reader.now();
            let start = find_row(&index, &history.address, now);
            let start = start.ok_or_else(|| Error::new(Code::NotFound, "there is no such memory"))?;
            let (rows, mut truncated) = collect(index.table(), start, now);
            let order = newest_first(&rows);
            drop(rows);
            drop(index);

            let mut memories = Vec::new();
            let mut bytes = 0;
            for version_ref in order {
                let memory = reader.open(version_ref, projection)?;
                bytes += memory.wire_size();
                if bytes > REPLY_BYTES {
                    truncated = true;
                    break;
                }
                memories.push(memory);
            }
            memories.reverse();
            Ok(Chain { memories, truncated })
        })
    })
    .await
}
