//! `list`: a page of a selection, in time order.

use foldhash::HashMap;
use memoryd_index::{Criteria, Position, Selected, VersionRef};
use memoryd_protocol::{Error, List, Memory, Name, Page, Result, UserId};

use super::{Attempt, FETCHED_AHEAD, Halt, REPLY_BYTES, Reader, Selector, Shape};
use crate::Engine;

/// A cursor is a position and names no memory, so it outlives the deletion of the page before.
fn write_cursor(last: &Memory) -> Name {
    format!("{}.{}", last.observed_at, last.id).into()
}

fn read_cursor(cursor: &str) -> Result<Position> {
    let position = cursor.split_once('.').and_then(|(time, id)| time.parse().ok().zip(id.parse().ok()));
    position.ok_or_else(|| Error::invalid("`cursor` is not one that `list` gave"))
}

impl Engine {
    pub async fn list(&self, user: &UserId, list: List) -> Result<Page> {
        self.read(&self.user(user).await?, move |reader| {
            let mut selector = Selector::new(&list.selection)?;
            let cursor = list.cursor.as_deref().map(read_cursor).transpose()?;
            reader.consistently(|| {
                let line = match list.offset {
                    None | Some(0) => line_up(reader, &list, &selector.criteria, cursor),
                    // To skip memories, it must know of each whether it matches.
                    Some(offset) => selector.select(reader, reader.core.clock.now(), |index, slots| {
                        let slots = index.table().in_order(&slots, cursor, list.newest_first == Some(true));
                        let rows = index.table().rows(slots.skip(offset as usize).take(list.limit() + 1));
                        Ok(rows.map(|row| (row.version_ref(), true)).collect())
                    })?,
                };
                page(reader, &list, &selector.criteria, &line)
            })
        })
        .await
    }
}

/// The memories that may be on the page, each with whether it surely is, and one more if there is one.
fn line_up(
    reader: &Reader<'_>,
    list: &List,
    criteria: &Criteria,
    cursor: Option<Position>,
) -> Vec<(VersionRef, bool)> {
    let index = reader.user.index.read();
    let Selected { matches, undecided } = index.table().select(criteria, reader.core.clock.now());
    let (possible, mut line, mut sure) = (&matches | undecided, Vec::new(), 0);
    for slot in index.table().in_order(&possible, cursor, list.newest_first == Some(true)) {
        line.push((index.table().row(slot).version_ref(), matches.contains(slot)));
        sure += usize::from(matches.contains(slot));
        if sure > list.limit() {
            break;
        }
    }
    line
}

fn page(reader: &Reader<'_>, list: &List, criteria: &Criteria, line: &[(VersionRef, bool)]) -> Attempt<Page> {
    let (mut memories, mut bytes) = (Vec::new(), 0);
    let mut verdicts = HashMap::default();
    for (position, &(pick, is_sure)) in line.iter().enumerate() {
        if position % FETCHED_AHEAD == 0 {
            let ahead = line[position..].iter().take(FETCHED_AHEAD);
            let picks = |are_sure| ahead.clone().filter(move |it| it.1 == are_sure).map(|it| it.0);
            reader.fetch_ahead(picks(true))?;
            verdicts = reader.judge(criteria, &Vec::from_iter(picks(false)))?;
        }
        if !is_sure && !*verdicts.get(&pick).ok_or(Halt::Stale)? {
            continue;
        }
        let has_room = memories.len() < list.limit();
        let next =
            has_room.then(|| reader.open(pick, Shape::new(&list.fields, list.with_vector))).transpose()?;
        bytes += next.as_ref().map_or(0, Memory::wire_size);
        match next {
            Some(memory) if bytes <= REPLY_BYTES => memories.push(memory),
            _ => return Ok(Page { cursor: memories.last().map(write_cursor), memories }),
        }
    }
    Ok(Page { memories, cursor: None })
}
