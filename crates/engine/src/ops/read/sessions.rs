//! `session.list` and `session.info`. A session is its visible memories, and has no record of its own.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use foldhash::HashSet;
use memoryd_db::Db;
use memoryd_index::{Row, Table};
use memoryd_protocol::{
    Code, DescribeSession, Error, ListSessions, Name, Result, SessionInfo, Sessions, TierCounts, UserId,
};

use super::select::Selector;

/// Only this many of a session's agents are named.
const AGENTS: usize = 100;

fn describe(table: &Table, session: &Name, is_wanted: impl Fn(&Row) -> bool) -> Option<SessionInfo> {
    let mut counts = TierCounts::default();
    let mut agents = BTreeSet::new();
    let mut times = None;
    for row in table.in_session(session).filter(|row| is_wanted(row)) {
        *counts.of(row.tier) += 1;
        agents.extend(&row.agent);
        let (first, last) = times.unwrap_or((row.observed_at, row.observed_at));
        times = Some((first.min(row.observed_at), last.max(row.observed_at)));
    }
    let (first_activity, last_activity) = times?;
    let memories = counts.working + counts.session + counts.discovery + counts.user;
    let agents = agents.into_iter().take(AGENTS).cloned().collect();
    Some(SessionInfo { session: session.clone(), memories, counts, agents, first_activity, last_activity })
}

pub async fn describe_session(
    db: &Db,
    user: &UserId,
    DescribeSession { session, .. }: DescribeSession,
) -> Result<SessionInfo> {
    db.read(&db.user(user).await?, move |reader| {
        let now = reader.now();
        let info = describe(reader.index().table(), &session, |row| row.is_visible(now));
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
    db.read(&db.user(user).await?, move |reader| {
        let mut selector = Selector::new(&list.selection)?;
        let position = |info: &SessionInfo| (Reverse(info.last_activity), info.session.clone());
        let mut sessions: Vec<_> = reader.consistently(|| {
            selector.select(reader, reader.now(), |index, slots| {
                let table = index.table();
                let is_selected = |row: &Row| table.slot(row.id).is_some_and(|slot| slots.contains(slot));
                let (mut sessions, mut seen) = (Vec::<SessionInfo>::new(), HashSet::default());
                // A session's first row in this order has its last activity, so the walk can end with the page.
                for row in table.rows(table.in_order(&slots, None, true)) {
                    if sessions.get(limit).is_some_and(|next| row.observed_at < next.last_activity) {
                        break;
                    }
                    let Some(session) = row.session.as_ref().filter(|&session| seen.insert(session)) else {
                        continue;
                    };
                    if Some((Reverse(row.observed_at), session.clone())) > cursor {
                        sessions.extend(describe(table, session, is_selected));
                    }
                }
                Ok(sessions)
            })
        })?;
        sessions.sort_by_key(position);
        let last = sessions.get(limit - 1).filter(|_| sessions.len() > limit);
        let cursor = last.map(|last| format!("{}.{}", last.last_activity, last.session));
        sessions.truncate(limit);
        Ok(Sessions { sessions, cursor })
    })
    .await
}
