//! Lets users' sealed changes share a commit.
//!
//! A thread that finds no commit under way commits what is waiting, oldest first. Each user has at most one
//! entry here, so nobody waits for more than one group from each other user.

use std::collections::VecDeque;

use foldhash::HashMap;
use parking_lot::{Condvar, Mutex, MutexGuard};

/// A commit takes no further user's changes once it has this many bytes.
const COMMIT_BYTES: usize = 8 << 20;

pub(crate) trait Weighed {
    fn bytes(&self) -> usize;
}

struct State<T, V> {
    waiting: VecDeque<(u64, T)>,
    verdicts: HashMap<u64, V>,
    last_ticket: u64,
    is_committing: bool,
}

pub(crate) struct CommitQueue<T, V> {
    state: Mutex<State<T, V>>,
    commit_ended: Condvar,
}

impl<T, V> Default for CommitQueue<T, V> {
    fn default() -> Self {
        let state = State {
            waiting: VecDeque::new(),
            verdicts: HashMap::default(),
            last_ticket: 0,
            is_committing: false,
        };
        Self { state: Mutex::new(state), commit_ended: Condvar::new() }
    }
}

impl<T: Weighed, V> CommitQueue<T, V> {
    /// Blocks until this or another thread has passed `changes` to its `commit_all`, which must return one verdict
    /// for each entry and must not panic.
    pub fn commit(&self, changes: T, commit_all: impl Fn(Vec<T>) -> Vec<V>) -> V {
        let mut state = self.state.lock();
        state.last_ticket += 1;
        let ticket = state.last_ticket;
        state.waiting.push_back((ticket, changes));
        loop {
            if let Some(verdict) = state.verdicts.remove(&ticket) {
                return verdict;
            }
            if state.is_committing {
                self.commit_ended.wait(&mut state);
                continue;
            }
            let mut bytes = 0;
            let fitting = state.waiting.iter().take_while(|(_, changes)| {
                let has_room = bytes < COMMIT_BYTES;
                bytes += changes.bytes();
                has_room
            });
            let count = fitting.count();
            let (tickets, group): (Vec<_>, Vec<_>) = state.waiting.drain(..count).unzip();
            state.is_committing = true;
            let verdicts = MutexGuard::unlocked(&mut state, || commit_all(group));
            state.is_committing = false;
            state.verdicts.extend(tickets.into_iter().zip(verdicts));
            self.commit_ended.notify_all();
        }
    }
}
