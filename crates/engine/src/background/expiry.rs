//! Acts on deadlines: frees what a TTL or retention has hidden, and tells of reminders that are due.
//!
//! Reads never rely on it. They check each deadline themselves.

use std::time::Instant;

use memoryd_index::{Ending, Row, Timeline};
use memoryd_protocol::{EventType, Going, Id, Maintained, Result, UserId, limits};

use super::{Run, combine};
use crate::Engine;
use crate::agenda::Agenda;
use crate::lifetime::schedule;
use crate::transaction::{Removal, Transaction};

pub async fn free_expired(engine: &Engine, run: Run, report: &mut Maintained) -> Result<bool> {
    let freed = along(engine, Timeline::Ttl, run, report).await;
    if run == Run::Dry {
        freed
    } else {
        combine(freed, along(engine, Timeline::Unannounced, run, report).await)
    }
}

pub async fn apply_retention(engine: &Engine, run: Run, report: &mut Maintained) -> Result<bool> {
    if engine.core.clock.is_retention_held() {
        Ok(false)
    } else {
        along(engine, Timeline::Retention, run, report).await
    }
}

async fn along(engine: &Engine, timeline: Timeline, run: Run, report: &mut Maintained) -> Result<bool> {
    let (now, mut outcome) = (engine.core.clock.now(), Ok(false));
    // Under new retention settings an agenda's time means nothing. Any transaction renews it.
    let in_force = Some(engine.core.tuning().retention_digest);
    let is_outdated = |agenda: &Agenda| timeline == Timeline::Retention && agenda.retention != in_force;
    let is_due = |agenda: &Agenda| agenda.next_on(timeline).is_some_and(|time| time <= now);
    for (store, user) in engine.core.users_owed(run.duty(), |agenda| is_due(agenda) || is_outdated(agenda)) {
        outcome =
            combine(outcome, for_user(engine, store, &user, timeline, run, report).await.map(|()| false));
    }
    outcome
}

async fn for_user(
    engine: &Engine,
    store: usize,
    user: &UserId,
    timeline: Timeline,
    run: Run,
    report: &mut Maintained,
) -> Result<()> {
    let user = engine.user(user).await?;
    while !engine.core.stopping.is_cancelled() {
        let started = Instant::now();
        let ids = match run {
            Run::Dry => {
                engine
                    .read(&user, move |reader| {
                        let (index, now) = (reader.user.index.read(), reader.core.clock.now());
                        let due = schedule(index.table(), timeline, &reader.user.policy())
                            .take_while(|(time, _)| *time <= now);
                        Ok(due
                            .filter(|(_, row)| reader.core.store_of(row.tier) == store)
                            .map(|(_, row)| row.id)
                            .collect())
                    })
                    .await?
            }
            _ => engine.transact(store, &user, move |transaction| transaction.act_on(timeline)).await?,
        };
        match timeline {
            Timeline::Ttl => report.expired += ids.len() as u64,
            Timeline::Retention => report.past_retention += ids.len() as u64,
            Timeline::Due | Timeline::Unannounced => {}
        }
        if timeline != Timeline::Unannounced {
            let room = limits::REPORT_ITEMS.saturating_sub(report.memories.len());
            report.memories.extend(ids.iter().take(room).map(|&id| Going { user: user.id.clone(), id }));
        }
        if ids.is_empty() || run == Run::Dry {
            break;
        }
        engine.core.tasks.pace.rest(started).await;
    }
    Ok(())
}

impl Transaction<'_> {
    fn act_on(&mut self, timeline: Timeline) -> Result<Vec<Id>> {
        // The clock may have jumped since the task looked at it.
        if timeline == Timeline::Retention && self.core.clock.is_retention_held() {
            return Ok(Vec::new());
        }
        let due = schedule(self.index.table(), timeline, &self.policy)
            .take_while(|(time, _)| *time <= self.now)
            .map(|(_, row)| row);
        // One that this group has written may have a new deadline.
        let due = due.filter(|row| self.is_here(row) && !self.staged.latest.contains_key(&row.id));
        let due: Vec<Row> = due.take(self.core.tasks.pace.records_per_step()).cloned().collect();
        let ids = due.iter().map(|row| row.id).collect();
        for row in due {
            if timeline == Timeline::Unannounced {
                let event = Some(EventType::Due).filter(|_| row.is_visible(self.now) && !row.is_superseded);
                self.touch(row.id, event, |record| record.announced = record.memory.content.due_at)?;
            } else {
                let removal =
                    if row.books.ending == Ending::MaxAge { Removal::Evict } else { Removal::Expire };
                self.remove(row, removal);
            }
        }
        Ok(ids)
    }
}
