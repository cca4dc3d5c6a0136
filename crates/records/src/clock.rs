//! The clock, which tests can control, and a guard against its jumps.

use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

use memoryd_protocol::{LATEST_TIME, Millis, reply};
use parking_lot::Mutex;

pub const HOUR_MS: Millis = 60 * 60 * 1000;
pub const DAY_MS: Millis = 24 * HOUR_MS;

/// After the clock jumps this far in either direction, retention deletes nothing for `HOLD_MS`. After
/// a jump ahead, neither do TTLs.
const JUMP_MS: Millis = 30 * DAY_MS;
const HOLD_MS: Millis = 7 * DAY_MS;

pub enum Clock {
    System,
    /// The time is the number in this file, in milliseconds since 1970.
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
    /// This is committed with every write, so that a jump across a restart is noticed too.
    #[derive(Copy, Default)]
    pub struct ClockState {
        pub last_seen: Option<Millis>,
        pub retention_held_until: Millis,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub ttls_held_until: Option<Millis>,
    }
}

pub struct GuardedClock {
    clock: Clock,
    state: Mutex<ClockState>,
}

impl GuardedClock {
    pub fn new(clock: Clock, state: ClockState) -> Self {
        Self { clock, state: Mutex::new(state) }
    }

    pub fn now(&self) -> Millis {
        self.clock.now()
    }

    /// Reads the clock, and suspends the deletion of expired memories if it has jumped since the last call.
    pub fn observe(&self) -> ClockState {
        let mut state = self.state.lock();
        let now = self.now();
        if let Some(last) = state.last_seen.replace(now).filter(|last| (now - last).abs() > JUMP_MS) {
            tracing::warn!(
                "the clock has jumped by more than 30 days, so retention deletes nothing for a week"
            );
            state.retention_held_until = now + HOLD_MS;
            // A clock that moves back ends no TTL early.
            state.ttls_held_until = (now > last).then_some(now + HOLD_MS);
        }
        *state
    }

    pub fn hold_retention(&self, for_ms: Millis) {
        let held_until = &mut self.state.lock().retention_held_until;
        *held_until = (self.now() + for_ms).max(*held_until);
    }

    pub fn are_ttls_held(&self) -> bool {
        let state = self.observe();
        state.last_seen < state.ttls_held_until
    }

    pub fn is_retention_held(&self) -> bool {
        let state = self.observe();
        state.last_seen < Some(state.retention_held_until)
    }
}
