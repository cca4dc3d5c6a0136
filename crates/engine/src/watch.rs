//! `watch`: events, read from the change log.
//!
//! Each watcher follows the log at its own pace, so a slow one holds up no writer and needs no queue,
//! and one that reconnects goes on in just the same way.

use std::sync::Arc;

use foldhash::HashSet;
use memoryd_index::Criteria;
use memoryd_protocol::{Alert, Error, Event, EventType, Id, Memory, Name, Result, UserId, Watch};
use memoryd_seal::Keyring;
use tokio::sync::watch::Receiver;

use crate::Engine;
use crate::engine::Core;
use crate::events::{Happening, Logged};
use crate::failure::{blocking, from_store};
use crate::lifetime;
use crate::read::Selector;
use crate::store::Store;
use crate::vault::Parts;

/// One step reads this many commits, or stops at this many events or bytes.
const STEP_COMMITS: usize = 16;
const STEP_EVENTS: usize = 1024;
const STEP_BYTES: usize = 4 << 20;

/// The next event to read in one store: a commit, a user's entry in it, and an event in that.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
struct Cursor {
    revision: u64,
    entry: usize,
    event: usize,
}

impl Cursor {
    fn after(revision: u64) -> Self {
        Self { revision: revision + 1, ..Self::default() }
    }
}

/// `None` if it is a position of other stores.
fn read_position(core: &Core, position: &str) -> Result<Option<Vec<Cursor>>> {
    let read = |part: &str| match part
        .split('.')
        .map(|number| number.parse().ok())
        .collect::<Option<Vec<u64>>>()?[..]
    {
        [store, revision @ (1..), entry, event] => {
            Some((store, Cursor { revision, entry: entry as usize, event: event as usize }))
        }
        _ => None,
    };
    let parts: Option<Vec<_>> = position.split('_').map(read).collect();
    let parts = parts.ok_or_else(|| Error::invalid("`position` is not one that `watch` gave"))?;
    let is_ours = |((id, cursor), store): (&(u64, Cursor), &Store)| {
        *id == u64::from(store.id) && cursor.revision <= store.head.lock().revision + 1
    };
    let are_ours = parts.len() == core.stores.len() && parts.iter().zip(&core.stores).all(is_ours);
    Ok(are_ours.then(|| parts.into_iter().map(|(_, cursor)| cursor).collect()))
}

struct Follower {
    core: Arc<Core>,
    /// `None` for all users.
    user: Option<UserId>,
    criteria: Criteria,
    types: Option<Vec<EventType>>,
    cursors: Vec<Cursor>,
    has_missed: bool,
    /// For each store, its keys when the watcher was last up to date. They outlast an erasure that overtakes it.
    keyrings: Vec<Arc<Keyring>>,
    /// The memories that pass `where`, since that cannot be asked of one that is gone.
    members: HashSet<Id>,
    /// For each store, the revision from which `members` is known to be whole.
    members_from: Vec<u64>,
}

impl Follower {
    fn position(&self) -> Name {
        let part = |(store, at): (&Store, &Cursor)| {
            format!("{}.{}.{}.{}", store.id, at.revision, at.entry, at.event)
        };
        self.core.stores.iter().zip(&self.cursors).map(part).collect::<Vec<_>>().join("_").into()
    }

    fn is_behind(&self) -> bool {
        self.has_missed
            || self
                .core
                .stores
                .iter()
                .zip(&self.cursors)
                .any(|(store, at)| at.revision != store.head().revision + 1)
    }

    fn step(&mut self) -> Result<Vec<Event>> {
        let (core, mut events) = (Arc::clone(&self.core), Vec::new());
        for (number, store) in core.stores.iter().enumerate() {
            let (keyring, applied) = (store.keyring(), store.head.lock().revision);
            let from = self.cursors[number].revision - 1;
            // A server that has lost commits is behind the watcher.
            let count = applied.checked_sub(from).map(|count| STEP_COMMITS.min(count as usize));
            let commits =
                count.map_or(Ok(None), |count| store.backend.changes(from, count)).map_err(from_store)?;
            if !commits.map_or(Ok(false), |commits| self.read_commits(number, &commits, &mut events))? {
                (self.cursors[number], self.has_missed) = (Cursor::after(applied), true);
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

    /// False if it comes to events that can no longer be opened.
    fn read_commits(
        &mut self,
        number: usize,
        commits: &[memoryd_store::Change],
        events: &mut Vec<Event>,
    ) -> Result<bool> {
        let core = Arc::clone(&self.core);
        let (store, mut bytes) = (&core.stores[number], 0);
        let (current, earlier) = (store.keyring(), Arc::clone(&self.keyrings[number]));
        let only = self.user.as_ref().map(|user| current.prefix(user.as_str()));
        for commit in commits {
            let revision = commit.head.revision;
            for (entry, sealed) in commit.events.iter().enumerate() {
                if only.is_some_and(|only| !sealed.starts_with(&only)) {
                    continue;
                }
                let Some(Logged { user, happenings }) = Logged::open([&current, &earlier], sealed)? else {
                    return Ok(false);
                };
                let user: UserId = user.parse()?;
                for (event, happening) in happenings.into_iter().enumerate() {
                    if (Cursor { revision, entry, event }) < self.cursors[number] {
                        continue;
                    }
                    self.cursors[number] = Cursor { revision, entry, event: event + 1 };
                    if let Some(memory) =
                        self.admit(store, &user, &happening, revision > self.members_from[number])?
                    {
                        bytes += memory.as_ref().map_or(0, Memory::wire_size);
                        events.push(self.event(happening, Some(user.clone()), memory));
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

    /// `None` if the watcher does not want it; else with its memory, if that is still there.
    ///
    /// Where it cannot be known whether a memory passed `where`, the event is sent.
    fn admit(
        &mut self,
        store: &Store,
        user: &UserId,
        it: &Happening,
        knows_members: bool,
    ) -> Result<Option<Option<Memory>>> {
        let Criteria { tiers, collections, session, filter } = &self.criteria;
        let is_among = |names: &Vec<Name>| it.collection.as_ref().is_none_or(|name| names.contains(name));
        let is_in_scope = tiers.as_ref().is_none_or(|tiers| it.tier.is_none_or(|tier| tiers.contains(&tier)))
            && collections.as_ref().is_none_or(is_among)
            && (session.is_none() || *session == it.session);
        let is_wanted = self.types.as_ref().is_none_or(|types| types.contains(&it.r#type));
        let (Some(id), true) = (it.id, is_in_scope) else {
            return Ok((is_in_scope && is_wanted).then_some(None));
        };
        if matches!(it.r#type, EventType::Delete | EventType::Expire | EventType::Evict) {
            let may_have_passed = filter.is_none() || self.members.remove(&id) || !knows_members;
            return Ok((may_have_passed && is_wanted).then_some(None));
        }
        if filter.is_none() && !is_wanted {
            return Ok(None);
        }

        let parts = Parts::value_if(self.criteria.reads_value());
        let record = store.vault(user).map_or(Ok(None), |vault| vault.record(id, parts))?;
        let passes =
            filter.is_none() || record.as_ref().is_none_or(|record| self.criteria.holds(&record.memory));
        if filter.is_some() && self.user.is_some() {
            let _changed = if passes { self.members.insert(id) } else { self.members.remove(&id) };
        }
        let policy = self.core.users.peek(user).map(|user| user.policy());
        let policy = policy.map_or_else(|| self.core.read_policy(user).map(Arc::new), Ok)?;
        let is_hidden = |(hidden_at, _)| hidden_at <= self.core.clock.now();
        let visible = record.filter(|record| {
            !lifetime::deadline(&record.memory, record.written_at, &policy).is_some_and(is_hidden)
        });
        let memory = visible.map(|mut record| {
            record.memory.content.value.take_if(|_| record.has_large_value);
            // Which of its links still hold takes the user's index to tell.
            Memory { links: None, ..record.memory }
        });
        Ok((passes && is_wanted).then_some(memory))
    }

    fn event(
        &self,
        Happening { r#type, id, tier, collection, session }: Happening,
        user: Option<UserId>,
        memory: Option<Memory>,
    ) -> Event {
        Event { r#type, position: self.position(), user, id, tier, collection, session, memory, alert: None }
    }

    /// An event of no user's.
    fn notice(&self, r#type: EventType, alert: Option<Alert>) -> Event {
        let happening = Happening { r#type, id: None, tier: None, collection: None, session: None };
        Event { alert, ..self.event(happening, None, None) }
    }
}

pub struct Watcher {
    follower: Option<Follower>,
    /// Where it starts.
    pub position: Name,
    committed: Receiver<()>,
    alerts: Receiver<Vec<Alert>>,
    /// The standing ones that it has been told of, if it wants them. They are in no log.
    known_alerts: Option<Vec<Alert>>,
}

impl Watcher {
    fn new_alerts(&mut self) -> Vec<Alert> {
        let standing = self.alerts.borrow_and_update().clone();
        let Some(known) = &mut self.known_alerts else { return Vec::new() };
        Alert::changes(&std::mem::replace(known, standing), known)
    }

    /// The next events, once there are any. Dropping the future ends the watcher.
    pub async fn next(&mut self) -> Result<Vec<Event>> {
        loop {
            let mut follower =
                self.follower.take().ok_or_else(|| Error::unavailable("the watch has ended"))?;
            let alerts = self.new_alerts().into_iter();
            let mut events: Vec<_> = alerts.map(|it| follower.notice(EventType::Alert, Some(it))).collect();
            if events.is_empty() && follower.is_behind() {
                (follower, events) =
                    blocking(move || follower.step().map(|events| (follower, events))).await?;
            } else if events.is_empty() {
                tokio::select! {
                    _ = self.committed.changed() => {}
                    _ = self.alerts.changed() => {}
                }
            }
            self.follower = Some(follower);
            if !events.is_empty() {
                return Ok(events);
            }
        }
    }
}

impl Engine {
    pub async fn watch(&self, user: &UserId, watch: Watch) -> Result<Watcher> {
        let (core, committed) = (Arc::clone(&self.core), self.core.committed.subscribe());
        let (user, known_alerts) = (self.user(user).await?, watch.wants_alerts().then(Vec::new));
        let start = self.read(&user, move |reader| {
            let heads = || core.stores.iter().map(|store| store.head.lock().revision).collect::<Vec<_>>();
            let resumed =
                watch.position.as_deref().map(|position| read_position(&core, position)).transpose()?;
            let (has_missed, is_for_all) = (resumed == Some(None), watch.all_users == Some(true));
            let cursors =
                resumed.flatten().unwrap_or_else(|| heads().into_iter().map(Cursor::after).collect());

            let (mut selector, mut members) = (Selector::new(&watch.selection)?, HashSet::default());
            if selector.criteria.filter.is_some() && !is_for_all {
                members = reader.consistently(|| {
                    selector.select(reader, i64::MIN, |index, slots| {
                        Ok(index.table().rows(slots).map(|row| row.id).collect())
                    })
                })?;
            }
            let members_from =
                heads().into_iter().map(|head| if is_for_all { u64::MAX } else { head }).collect();
            let user = (!is_for_all).then(|| reader.user.id.clone());
            Ok(Follower {
                keyrings: core.stores.iter().map(Store::keyring).collect(),
                core,
                user,
                criteria: selector.criteria,
                types: watch.events,
                cursors,
                has_missed,
                members,
                members_from,
            })
        });
        let follower = start.await?;
        let (position, alerts) = (follower.position(), self.core.alerts.subscribe());
        Ok(Watcher { position, follower: Some(follower), committed, alerts, known_alerts })
    }
}
