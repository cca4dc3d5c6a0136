//! What a user's memories need from the background tasks.
//!
//! One small record for each user lets a restarted daemon find that work without loading every index.
//! It is committed with the writes that cause the work, and may name work that has since been done.

use memoryd_protocol::{Millis, Tier, UserId, reply};

reply! {
    pub struct Agenda {
        pub user: UserId,
        /// The tiers in which this store holds memories of the user.
        pub tiers: Vec<Tier>,
        pub has_backlog: bool,
        pub next_to_free: Option<Millis>,
        pub oldest_receipt: Option<Millis>,
    }
}
