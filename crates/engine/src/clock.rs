//! The time, which tests can control, and a guard against its jumps.

use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

use memoryd_protocol::{LATEST_TIME, Millis, reply};
use parking_lot::Mutex;

use crate::lifetime::DAY_MS;

/// After a jump this far, either way, retention deletes nothing for this long.
const JUMP_MS: Millis = 30 * DAY_MS;
const HOLD_MS: Millis = 7 * DAY_MS;

pub enum Clock {
    System,
    /// Stands still at the milliseconds since 1970 that this file holds.
    File(PathBuf),
}

impl Clock {
    pub fn now(&self) -> Millis {
        let now = match self {
            Self::System => {
                SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as Millis)
            }
            Self::File(path) => {
                std::fs::read_to_string(path).ok().and_then(|text| text.trim().parse().ok()).unwrap_or(0)
            }
        };
        now.clamp(0, LATEST_TIME)
    }
}

reply! {
    /// Committed with every write, so that a jump across a restart is noticed too.
    #[derive(Copy, Default)]
    pub struct Sighting {
        pub last_seen: Option<Millis>,
        pub retention_held_until: Millis,
    }
}

pub struct WatchedClock {
    clock: Clock,
    sighting: Mutex<Sighting>,
}

impl WatchedClock {
    pub fn new(clock: Clock, sighting: Sighting) -> Self {
        Self { clock, sighting: Mutex::new(sighting) }
    }

    pub fn now(&self) -> Millis {
        self.clock.now()
    }

    /// Looks at the clock, and notes any jump since the last look.
    pub fn sight(&self) -> Sighting {
        let (mut sighting, now) = (self.sighting.lock(), self.now());
        if sighting.last_seen.replace(now).is_some_and(|last| (now - last).abs() > JUMP_MS) {
            tracing::warn!(
                "the clock has jumped by more than 30 days, so retention deletes nothing for a week"
            );
            sighting.retention_held_until = now + HOLD_MS;
        }
        *sighting
    }

    pub fn hold_retention(&self, for_ms: Millis) {
        let held_until = &mut self.sighting.lock().retention_held_until;
        *held_until = (self.now() + for_ms).max(*held_until);
    }

    pub fn is_retention_held(&self) -> bool {
        let sighting = self.sight();
        sighting.last_seen < Some(sighting.retention_held_until)
    }
}
