//! `watch`: a stream of the events that concern a selection.

use crate::{Alert, Id, Member, Memory, Name, Selection, Tier, UserId, arguments, reply, text_enum};

text_enum! {
    pub enum EventType {
        Put = "put",
        Delete = "delete",
        Expire = "expire",
        Evict = "evict",
        /// A discovery has been marked novel or known.
        Discovery = "discovery",
        Due = "due",
        SessionEnd = "session_end",
        /// Events were missed, and are no longer kept.
        Gap = "gap",
        /// One of the daemon's alerts has been raised or cleared.
        Alert = "alert",
    }
}

arguments! {
    #[derive(Default)]
    pub struct Watch {
        /// Starts just after the event with this position, instead of at the present.
        pub position: Option<Name>,
        /// The types of event to send. A `gap` is always sent.
        pub events: Option<Vec<EventType>>,
        pub all_users: Option<bool>,
        ..selection: Selection,
    }
}

impl Watch {
    /// Alerts concern the whole daemon, so they need the same rights as `all_users`.
    pub fn wants_alerts(&self) -> bool {
        self.events.as_ref().map_or(self.all_users == Some(true), |types| types.contains(&EventType::Alert))
    }
}

reply! {
    pub struct Watching {
        pub position: Name,
    }
}

arguments! {
    pub struct Unwatch {
        /// The `id` of the request that opened the watch.
        pub watch: u64,
    }
}

reply! {
    pub struct Unwatched {
        pub was_open: bool,
    }
}

reply! {
    pub struct Event {
        pub r#type: EventType,
        pub position: Name,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub user: Option<UserId>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub id: Option<Id>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub tier: Option<Tier>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub collection: Option<Name>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub session: Option<Name>,
        /// The memory's current state, if it still exists. A large value is left out.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub memory: Option<Memory>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub alert: Option<Alert>,
    }
}
