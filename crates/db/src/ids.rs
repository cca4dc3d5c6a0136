//! Generates one user's memory ids. They rise across that user's stores, and depend on no other user.

use memoryd_protocol::{Id, Millis};
use parking_lot::Mutex;

#[derive(Default)]
pub(crate) struct IdGenerator(Mutex<Id>);

impl IdGenerator {
    pub fn next(&self, now: Millis) -> Id {
        let mut last = self.0.lock();
        *last = last.next(now, rand::random());
        *last
    }

    pub fn last(&self) -> Id {
        *self.0.lock()
    }

    /// Continues after a value of [`Self::last`] that was stored.
    pub fn resume_after(&self, id: Id) {
        let mut last = self.0.lock();
        *last = id.max(*last);
    }

    /// Makes every later id sort after `id`, unless those ids could not be imported again.
    pub fn advance_to(&self, id: Id) {
        if id.has_room_after() {
            self.resume_after(id);
        }
    }
}
