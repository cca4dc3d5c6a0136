//! `list`: a page of a selection, in time order.

use foldhash::HashMap;
use memoryd_db::{Db, PREFETCH_RECORDS, Projection, ReadError, ReadResult, Reader};
use memoryd_index::{Criteria, Selected, TimePosition, VersionRef};
use memoryd_protocol::{Error, List, Memory, Name, Page, Result, UserId};

use super::search::REPLY_BYTES;
use super::select::{Selector, evaluate};

/// A cursor is a position, so it stays valid even if the memories of the previous page are deleted.
pub fn write_cursor((observed_at, id): TimePosition) -> Name {
    format!("{observed_at}.{id}").into()
}

pub fn read_cursor(cursor: &str) -> Result<TimePosition> {
    let position = cursor.split_once('.').and_then(|(time, id)| time.parse().ok().zip(id.parse().ok()));
    position.ok_or_else(|| Error::invalid("`cursor` is not one that this operation gave"))
}

pub async fn list(db: &Db, user: &UserId, list: List) -> Result<Page> {
    db.read(&db.user(user).await?, move |reader| {
        let mut selector = Selector::new(&list.selection)?;
        let cursor = list.cursor.as_deref().map(read_cursor).transpose()?;
        reader.consistently(|| {
            let candidates = match list.offset {
                None | Some(0) => candidates_in_order(reader, &list, &selector.criteria, cursor),
                // Skipping memories requires knowing whether each one matches.
                Some(offset) => selector.select(reader, reader.now(), |index, slots| {
                    let slots = index.table().current_at(slots, list.as_of);
                    let slots = index.table().in_order(&slots, cursor, list.newest_first == Some(true));
                    let rows = index.table().rows(slots.skip(offset as usize).take(list.limit() + 1));
                    Ok(rows.map(|row| (row.version_ref(), true)).collect())
                })?,
            };
            page(reader, &list, &selector.criteria, &candidates)
        })
    })
    .await
}

/// Returns the memories that may be on the page, plus one more if any. The flag marks certain matches.
fn candidates_in_order(
    reader: &Reader<'_>,
    list: &List,
    criteria: &Criteria,
    cursor: Option<TimePosition>,
) -> Vec<(VersionRef, bool)> {
    let index = reader.index();
    let Selected { matches, undecided } = index.table().select(criteria, reader.now());
    let possible = index.table().current_at(&matches | undecided, list.as_of);
    let mut candidates = Vec::new();
    let mut sure = 0;
    for slot in index.table().in_order(&possible, cursor, list.newest_first == Some(true)) {
        candidates.push((index.table().version_ref(slot), matches.contains(slot)));
        sure += usize::from(matches.contains(slot));
        if sure > list.limit() {
            break;
        }
    }
    candidates
}

fn page(
    reader: &Reader<'_>,
    list: &List,
    criteria: &Criteria,
    candidates: &[(VersionRef, bool)],
) -> ReadResult<Page> {
    let mut memories: Vec<Memory> = Vec::new();
    let mut bytes = 0;
    let mut matched = HashMap::default();
    for (position, &(version_ref, is_sure)) in candidates.iter().enumerate() {
        if position % PREFETCH_RECORDS == 0 {
            let ahead = candidates[position..].iter().take(PREFETCH_RECORDS);
            let refs = |are_sure| ahead.clone().filter(move |it| it.1 == are_sure).map(|it| it.0);
            reader.prefetch(refs(true))?;
            matched = evaluate(reader, criteria, &Vec::from_iter(refs(false)))?;
        }
        if !is_sure && !*matched.get(&version_ref).ok_or(ReadError::Stale)? {
            continue;
        }
        let has_room = memories.len() < list.limit();
        let next = has_room
            .then(|| reader.open(version_ref, Projection::new(&list.fields, list.with_vector)))
            .transpose()?;
        bytes += next.as_ref().map_or(0, Memory::wire_size);
        match next {
            Some(memory) if bytes <= REPLY_BYTES => memories.push(memory),
            _ => {
                let cursor = memories.last().map(|last| write_cursor((last.observed_at, last.id)));
                return Ok(Page { memories, cursor, damaged: None });
            }
        }
    }
    let damaged = reader.stores().damaged_memories(reader.user().id());
    let damaged = (!damaged.is_empty()).then(|| damaged.into_iter().map(|(_, id, _)| id).collect());
    Ok(Page { memories, cursor: None, damaged })
}
