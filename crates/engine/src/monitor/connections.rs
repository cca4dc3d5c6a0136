//! Tracks which users and agents are connected.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::HashMap;
use memoryd_protocol::{ConnectedAgent, Name, UserId};
use parking_lot::Mutex;

type Client = (Option<UserId>, Option<Name>);

/// The number of connections of each user and agent. The server's limit on connections bounds it.
#[derive(Clone, Default)]
pub struct Connections(Arc<Mutex<HashMap<Client, u64>>>);

impl Connections {
    pub fn add(&self, user: Option<UserId>, agent: Option<Name>) -> ConnectionGuard {
        let client = (user, agent);
        *self.0.lock().entry(client.clone()).or_default() += 1;
        ConnectionGuard(self.clone(), client)
    }

    pub fn agents(&self, only: Option<&UserId>) -> Vec<ConnectedAgent> {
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

/// Keeps a connection listed until it is dropped.
pub struct ConnectionGuard(Connections, Client);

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
