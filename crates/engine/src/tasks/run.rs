//! What all background tasks share: the kind of a run, and the way in which its steps add up.

use memoryd_protocol::Result;

use super::leases::TaskLease;

#[derive(Clone, Copy, PartialEq)]
pub enum Run {
    Routine,
    /// A caller asked for the run, so it also does the work that a routine run would postpone.
    Forced,
    Dry,
}

impl Run {
    /// Returns the lease that the run needs. A requested run needs none, and happens on this daemon.
    pub fn lease(self) -> Option<TaskLease> {
        (self == Self::Routine).then_some(TaskLease::Upkeep)
    }
}

/// Combines the results of two steps. One user's failure does not stop the others, and is reported once they
/// have no more to do.
pub fn combine(so_far: Result<bool>, step: Result<bool>) -> Result<bool> {
    match (so_far, step) {
        (Ok(true), _) | (_, Ok(true)) => Ok(true),
        (so_far, step) => so_far.and(step),
    }
}
