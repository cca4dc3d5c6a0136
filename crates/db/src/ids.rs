//! Generates memory ids, which rise across all users and stores.

use memoryd_protocol::{Id, Millis};
use parking_lot::Mutex;

pub(crate) struct IdGenerator(Mutex<Id>);

impl IdGenerator {
    pub fn new(last: Id) -> Self {
        Self(Mutex::new(last))
    }

    pub fn next(&self, now: Millis) -> Id {
        let mut last = self.0.lock();
        *last = last.next(now, rand::random());
        *last
    }

    pub fn last(&self) -> Id {
        *self.0.lock()
    }

    /// Makes every later id sort after `id`.
    pub fn advance_to(&self, id: Id) {
        let mut last = self.0.lock();
        *last = id.max(*last);
    }
}
