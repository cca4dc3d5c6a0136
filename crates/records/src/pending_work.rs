//! The record of a user's pending background work.
//!
//! One small record for each user lets a restarted daemon find that work without loading every index. It is
//! committed with the writes that cause the work, and may list work that has since been done.

use memoryd_index::Timeline;
use memoryd_protocol::{Digest, Id, Millis, Tier, UserId, reply};

use crate::erasure_state::ErasureState;

reply! {
    #[derive(Default)]
    pub struct PendingWork {
        pub user: UserId,
        /// The tiers in which this store holds memories of the user.
        pub tiers: Vec<Tier>,
        /// The revision of the last commit that changed one of those memories. If that was a guarded commit, this
        /// is the lowest revision that it can have had.
        pub last_change: u64,
        pub has_backlog: bool,
        /// The digest of the model that `has_backlog` refers to.
        pub model: Option<Digest>,
        pub has_unjudged: bool,
        pub next_expiry: Option<Millis>,
        pub next_past_retention: Option<Millis>,
        pub next_due: Option<Millis>,
        /// The latest `due_at` that a `due` event has been sent for.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub last_announced: Option<Millis>,
        pub oldest_receipt: Option<Millis>,
        /// The digest of the retention settings that `next_past_retention` was computed with.
        pub retention: Option<Digest>,
        /// The digest of the compression settings, if all the records were sealed with the same ones.
        pub compression: Option<Digest>,
        /// The user's newest turn, while detection is on. `detected_up_to` is the last turn that it has
        /// examined.
        pub last_turn: Option<Id>,
        pub detected_up_to: Option<Id>,
        /// The highest id that the user has had, so that later ids sort after it.
        pub last_id: Option<Id>,
        /// This is `None` in records from memoryd 0.1.0, which did not note deletions.
        pub erasure: Option<ErasureState>,
    }
}

impl PendingWork {
    /// Returns pending work that claims something for every task, for a user whose own record is lost.
    pub fn unknown(user: UserId, tiers: Vec<Tier>, revision: u64) -> Self {
        Self {
            user,
            tiers,
            last_change: revision,
            has_backlog: true,
            has_unjudged: true,
            next_expiry: Some(0),
            oldest_receipt: Some(0),
            ..Self::default()
        }
    }

    pub fn erasure(&self) -> ErasureState {
        self.erasure.unwrap_or(ErasureState::UNKNOWN)
    }

    /// Returns whether the user has discoveries to judge or turns to examine.
    pub fn has_discovery_work(&self) -> bool {
        self.has_unjudged || self.last_turn > self.detected_up_to
    }

    /// Returns the earliest time at which a background task must act on `timeline`.
    pub fn next_on(&self, timeline: Timeline) -> Option<Millis> {
        match timeline {
            Timeline::Ttl => self.next_expiry,
            Timeline::Retention => self.next_past_retention,
            Timeline::Due | Timeline::DueEventPending => self.next_due,
        }
    }
}
