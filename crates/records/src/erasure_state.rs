//! How far the erasure of a user's deleted data has come in one store.

use memoryd_protocol::{Id, Millis, reply};

reply! {
    #[derive(Copy, Default)]
    pub struct ErasureState {
        /// The time of the oldest deletion or edit since the last erasure began.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub deleted_at: Option<Millis>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub renewal: Option<KeyRenewal>,
        /// Only the home store has this.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub forgetting: Option<Forgetting>,
    }
}

reply! {
    /// The user has a new key, and the older ones are not destroyed yet.
    #[derive(Copy)]
    pub struct KeyRenewal {
        /// The store's count of seals when the key was added, which identifies the key.
        pub seals: u64,
        pub began_at: Millis,
    }
}

reply! {
    /// A `forget` of everything has begun, and memories or settings may be left.
    #[derive(Copy)]
    pub struct Forgetting {
        pub began_at: Millis,
        /// The highest id and the latest write among the user's memories then. A memory that is beyond either
        /// was written afterwards, and stays.
        pub last_id: Id,
        pub last_written_at: Millis,
    }
}

impl ErasureState {
    /// The state of a user who may have deleted something long ago.
    pub const UNKNOWN: Self = Self { deleted_at: Some(0), renewal: None, forgetting: None };

    pub fn with_deletion(self, at: Option<Millis>) -> Self {
        Self { deleted_at: self.deleted_at.into_iter().chain(at).min(), ..self }
    }
}
