//! Who is connected.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::HashMap;
use memoryd_protocol::{ConnectedAgent, Name, UserId};
use parking_lot::Mutex;

use crate::Engine;

type Attendee = (Option<UserId>, Option<Name>);

/// How many connections each has. The limit on connections bounds it.
#[derive(Clone, Default)]
pub struct Roll(Arc<Mutex<HashMap<Attendee, u64>>>);

impl Roll {
    pub(super) fn agents(&self, only: Option<&UserId>) -> Vec<ConnectedAgent> {
        let all = self.0.lock().clone().into_iter();
        let mut agents: Vec<_> = all
            .filter(|((user, _), _)| only.is_none() || user.as_ref() == only)
            .map(|((user, agent), connections)| ConnectedAgent { agent, user, connections })
            .collect();
        agents.sort_by_cached_key(|it| {
            (it.agent.clone(), it.user.as_ref().map(|user| user.as_str().to_owned()))
        });
        agents
    }
}

/// A connection is on the roll until this is dropped.
pub struct ConnectionGuard(Roll, Attendee);

impl Drop for ConnectionGuard {
    fn drop(&mut self) {
        if let Entry::Occupied(mut connections) = self.0.0.lock().entry(self.1.clone()) {
            *connections.get_mut() -= 1;
            if *connections.get() == 0 {
                connections.remove();
            }
        }
    }
}

impl Engine {
    pub fn register_connection(&self, user: Option<UserId>, agent: Option<Name>) -> ConnectionGuard {
        let attendance = ConnectionGuard(self.core.roll.clone(), (user, agent));
        *self.core.roll.0.lock().entry(attendance.1.clone()).or_default() += 1;
        attendance
    }
}
