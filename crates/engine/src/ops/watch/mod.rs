//! `watch`: streams events from the change log.
//!
//! Each watcher reads the log at its own pace, so a slow one needs no queue and delays no writer. A watcher
//! that reconnects resumes in the same way.

mod position;

use std::sync::Arc;

use foldhash::HashSet;
use memoryd_db::{Db, Topic, blocking};
use memoryd_index::Criteria;
use memoryd_protocol::{Alert, Error, Event, EventType, Id, Memory, Millis, Name, Result, UserId, Watch};
use memoryd_records::{LoggedEvent, Parts, Store, UserEvents, from_store, lifetime};
use memoryd_seal::Keyring;
use tokio::sync::watch::Receiver;

use self::position::{Cursor, read_position, write_position};
use super::read::select::Selector;

/// One step reads this many commits, or stops at this many events or bytes.
const STEP_COMMITS: usize = 16;
const STEP_EVENTS: usize = 1024;
const STEP_BYTES: usize = 4 << 20;

struct LogReader {
    db: Db,
    /// `None` means all users.
    user: Option<UserId>,
    criteria: Criteria,
    types: Option<Vec<EventType>>,
    cursors: Vec<Cursor>,
    has_missed: bool,
    /// Each store's keys when the watcher was last up to date. They still open its events after an erasure.
    keyrings: Vec<Arc<Keyring>>,
    /// The memories that pass `where`. They are tracked because a removed memory can no longer be tested.
    members: HashSet<Id>,
    /// For each store, the revision after which `members` is known to be complete.
    members_from: Vec<u64>,
}

impl LogReader {
    fn position(&self) -> Name {
        write_position(self.db.stores(), &self.cursors)
    }

    fn is_behind(&self) -> bool {
        self.has_missed
            || self
                .db
                .stores()
                .iter()
                .zip(&self.cursors)
                .any(|(store, at)| at.revision != store.head().revision + 1)
    }

    fn step(&mut self) -> Result<Vec<Event>> {
        let db = self.db.clone();
        let mut events = Vec::new();
        for (number, store) in db.stores().iter().enumerate() {
            let keyring = store.keyring();
            let applied = store.head().revision;
            let from = self.cursors[number].revision - 1;
            // A server that has lost commits can be behind the watcher.
            let count = applied.checked_sub(from).map(|count| STEP_COMMITS.min(count as usize));
            let commits =
                count.map_or(Ok(None), |count| store.backend.changes(from, count)).map_err(from_store)?;
            if !commits.map_or(Ok(false), |commits| self.read_commits(number, &commits, &mut events))? {
                self.cursors[number] = Cursor::after(applied);
                self.has_missed = true;
                self.members_from[number] = u64::MAX;
            }
            if self.cursors[number] == Cursor::after(applied) {
                self.keyrings[number] = keyring;
            }
        }
        if std::mem::take(&mut self.has_missed) {
            events.push(self.notice(EventType::Gap, None));
        }
        Ok(events)
    }

    /// Returns false if it reaches events whose key has been destroyed.
    fn read_commits(
        &mut self,
        number: usize,
        commits: &[memoryd_store::Change],
        events: &mut Vec<Event>,
    ) -> Result<bool> {
        let db = self.db.clone();
        let store = &db.stores()[number];
        let mut bytes = 0;
        let current = store.keyring();
        let earlier = Arc::clone(&self.keyrings[number]);
        let only = self.user.as_ref().map(|user| current.prefix(user.as_str()));
        for commit in commits {
            let revision = commit.head.revision;
            for (entry, sealed) in commit.events.iter().enumerate() {
                if only.is_some_and(|only| !sealed.starts_with(&only)) {
                    continue;
                }
                let Some(UserEvents { user, events: logged_events }) =
                    UserEvents::open([&current, &earlier], sealed)?
                else {
                    return Ok(false);
                };
                let user: UserId = user.parse()?;
                for (event, logged) in logged_events.into_iter().enumerate() {
                    if (Cursor { revision, entry, event }) < self.cursors[number] {
                        continue;
                    }
                    self.cursors[number] = Cursor { revision, entry, event: event + 1 };
                    if let Some(memory) =
                        self.filter(store, &user, &logged, revision > self.members_from[number])?
                    {
                        bytes += memory.as_ref().map_or(0, Memory::wire_size);
                        events.push(self.event(logged, Some(user.clone()), memory));
                    }
                    if events.len() >= STEP_EVENTS || bytes >= STEP_BYTES {
                        return Ok(true);
                    }
                }
            }
            self.cursors[number] = Cursor::after(revision);
        }
        Ok(true)
    }

    /// Returns `None` if the watcher does not want the event, and otherwise the memory if it still exists.
    ///
    /// If it is unknown whether a memory passed `where`, the event is sent.
    fn filter(
        &mut self,
        store: &Store,
        user: &UserId,
        logged: &LoggedEvent,
        knows_members: bool,
    ) -> Result<Option<Option<Memory>>> {
        let Criteria { tiers, collections, session, filter } = &self.criteria;
        let is_among = |names: &Vec<Name>| logged.collection.as_ref().is_none_or(|name| names.contains(name));
        let is_in_scope =
            tiers.as_ref().is_none_or(|tiers| logged.tier.is_none_or(|tier| tiers.contains(&tier)))
                && collections.as_ref().is_none_or(is_among)
                && (session.is_none() || *session == logged.session);
        let is_wanted = self.types.as_ref().is_none_or(|types| types.contains(&logged.r#type));
        let (Some(id), true) = (logged.id, is_in_scope) else {
            return Ok((is_in_scope && is_wanted).then_some(None));
        };
        if matches!(logged.r#type, EventType::Delete | EventType::Expire | EventType::Evict) {
            let may_have_passed = filter.is_none() || self.members.remove(&id) || !knows_members;
            return Ok((may_have_passed && is_wanted).then_some(None));
        }
        if filter.is_none() && !is_wanted {
            return Ok(None);
        }

        let parts = Parts::value_if(self.criteria.reads_value());
        let record = store.user_records(user).readable_record(id, parts)?;
        let passes =
            filter.is_none() || record.as_ref().is_none_or(|record| self.criteria.holds(&record.memory));
        if filter.is_some() && self.user.is_some() {
            if passes {
                self.members.insert(id);
            } else {
                self.members.remove(&id);
            }
        }
        let policy = self.db.peek_user(user).map(|user| user.policy());
        let policy = policy.map_or_else(|| self.db.read_policy(user).map(Arc::new), Ok)?;
        let is_hidden = |(hidden_at, _)| hidden_at <= self.db.clock().now();
        let visible = record.filter(|record| {
            !lifetime::deadline(&record.memory, record.written_at, &policy).is_some_and(is_hidden)
        });
        let memory = visible.map(|mut record| {
            record.memory.content.value.take_if(|_| record.has_large_value);
            // Links are left out, because telling which are still valid would need the user's index.
            Memory { links: None, ..record.memory }
        });
        Ok((passes && is_wanted).then_some(memory))
    }

    fn event(
        &self,
        LoggedEvent { r#type, id, tier, collection, session }: LoggedEvent,
        user: Option<UserId>,
        memory: Option<Memory>,
    ) -> Event {
        Event { r#type, position: self.position(), user, id, tier, collection, session, memory, alert: None }
    }

    /// Returns an event that belongs to no user.
    fn notice(&self, r#type: EventType, alert: Option<Alert>) -> Event {
        let logged = LoggedEvent::without_memory(r#type, None);
        Event { alert, ..self.event(logged, None, None) }
    }
}

pub struct Watcher {
    log: Option<LogReader>,
    /// The position at which the watch starts.
    pub position: Name,
    committed: Receiver<()>,
    alerts: Receiver<Vec<Alert>>,
    /// The active alerts that the watcher has been told of, or `None` if it wants none. Alerts are not
    /// logged.
    known_alerts: Option<Vec<Alert>>,
}

impl Watcher {
    fn new_alerts(&mut self) -> Vec<Alert> {
        let active = self.alerts.borrow_and_update().clone();
        let Some(known) = &mut self.known_alerts else { return Vec::new() };
        Alert::changes(&std::mem::replace(known, active), known)
    }

    /// Waits for the next events. Dropping the future ends the watcher.
    pub async fn next(&mut self) -> Result<Vec<Event>> {
        loop {
            let mut log = self.log.take().ok_or_else(|| Error::unavailable("the watch has ended"))?;
            let alerts = self.new_alerts().into_iter();
            let mut events: Vec<_> = alerts.map(|alert| log.notice(EventType::Alert, Some(alert))).collect();
            if events.is_empty() && log.is_behind() {
                (log, events) = blocking(move || log.step().map(|events| (log, events))).await?;
            } else if events.is_empty() {
                tokio::select! {
                    _ = self.committed.changed() => {}
                    _ = self.alerts.changed() => {}
                }
            }
            self.log = Some(log);
            if !events.is_empty() {
                return Ok(events);
            }
        }
    }
}

pub async fn watch(db: &Db, alerts: Receiver<Vec<Alert>>, user: &UserId, watch: Watch) -> Result<Watcher> {
    let committed = db.subscribe(Topic::Commits);
    let user = db.user(user).await?;
    let known_alerts = watch.wants_alerts().then(Vec::new);
    let own_db = db.clone();
    let start = db.read(&user, move |reader| {
        let resumed =
            watch.position.as_deref().map(|position| read_position(reader.stores(), position)).transpose()?;
        let has_missed = resumed == Some(None);
        let is_for_all = watch.all_users == Some(true);
        let cursors = resumed
            .flatten()
            .unwrap_or_else(|| reader.stores().revisions().into_iter().map(Cursor::after).collect());

        let mut selector = Selector::new(&watch.selection)?;
        let mut members = HashSet::default();
        if selector.criteria.filter.is_some() && !is_for_all {
            members = reader.consistently(|| {
                selector.select(reader, Millis::MIN, |index, slots| {
                    Ok(slots.iter().map(|slot| index.table().version_ref(slot).id).collect())
                })
            })?;
        }
        let members_from = reader
            .stores()
            .revisions()
            .into_iter()
            .map(|head| if is_for_all { u64::MAX } else { head })
            .collect();
        let user = (!is_for_all).then(|| reader.user().id().clone());
        Ok(LogReader {
            keyrings: reader.stores().iter().map(Store::keyring).collect(),
            db: own_db,
            user,
            criteria: selector.criteria,
            types: watch.events,
            cursors,
            has_missed,
            members,
            members_from,
        })
    });
    let log = start.await?;
    let position = log.position();
    Ok(Watcher { position, log: Some(log), committed, alerts, known_alerts })
}
