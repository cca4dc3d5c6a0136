//! `session.list` and `session.info`. A session is its visible memories, and has no record of its own.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use memoryd_db::Db;
use memoryd_index::Table;
use memoryd_protocol::{
    Code, DescribeSession, Error, ListSessions, Millis, Name, Result, SessionInfo, Sessions, Tier,
    TierCounts, UserId,
};
use roaring::RoaringBitmap;

use super::select::Selector;

/// Only this many of a session's agents are named.
const AGENTS: usize = 100;

/// A session's place in the list.
type Position = (Reverse<Millis>, Name);

fn describe(table: &Table, session: &Name, within: &RoaringBitmap) -> Option<SessionInfo> {
    let (slots, (first_activity, last_activity)) = table.session_within(session, within)?;
    let mut counts = TierCounts::default();
    for (&tier, count) in Tier::ALL.iter().zip(table.tier_sizes(&slots)) {
        *counts.of(tier) = count;
    }
    let agents = table.agents_of(&slots).into_iter().take(AGENTS).cloned().collect();
    let memories = slots.len();
    Some(SessionInfo { session: session.clone(), memories, counts, agents, first_activity, last_activity })
}

/// Returns the first `count` sessions after `cursor` that have memories in `within`.
fn page(table: &Table, within: &RoaringBitmap, cursor: Option<&Position>, count: usize) -> Vec<SessionInfo> {
    let mut found = BTreeMap::<Position, SessionInfo>::new();
    for (latest, session) in table.sessions_by_activity() {
        // A selection can only move a session further down, so no later one can enter a page that is above it.
        let is_above = |((time, name), _): (&Position, _)| (*time, name) < (Reverse(latest), session);
        if found.len() == count && found.last_key_value().is_some_and(is_above) {
            break;
        }
        let Some(info) = describe(table, session, within) else { continue };
        let position = (Reverse(info.last_activity), session.clone());
        if Some(&position) > cursor {
            found.insert(position, info);
        }
        if found.len() > count {
            found.pop_last();
        }
    }
    found.into_values().collect()
}

pub async fn describe_session(
    db: &Db,
    user: &UserId,
    DescribeSession { session, .. }: DescribeSession,
) -> Result<SessionInfo> {
    db.read_in_place(&*db.user(user).await?, move |reader| {
        let index = reader.index();
        let info = describe(index.table(), &session, &index.table().visible(reader.now()));
        info.ok_or_else(|| Error::new(Code::NotFound, "no memory has that `session`"))
    })
    .await
}

pub async fn list_sessions(db: &Db, user: &UserId, list: ListSessions) -> Result<Sessions> {
    let read_cursor = |cursor: &str| {
        let position =
            cursor.split_once('.').and_then(|(time, name)| Some((Reverse(time.parse().ok()?), name.into())));
        position.ok_or_else(|| Error::invalid("`cursor` is not one that `session.list` gave"))
    };
    let cursor = list.cursor.as_deref().map(read_cursor).transpose()?;
    let limit = list.limit.unwrap_or(100) as usize;
    db.read_in_place(&*db.user(user).await?, move |reader| {
        let mut selector = Selector::new(&list.selection)?;
        let mut sessions = reader.consistently(|| {
            selector.select(reader, reader.now(), |index, slots| {
                Ok(page(index.table(), &slots, cursor.as_ref(), limit + 1))
            })
        })?;
        let last = sessions.get(limit - 1).filter(|_| sessions.len() > limit);
        let cursor = last.map(|last| format!("{}.{}", last.last_activity, last.session));
        sessions.truncate(limit);
        Ok(Sessions { sessions, cursor })
    })
    .await
}
