//! The operations that make and restore backups.

use serde::{Serialize, Serializer};

use crate::{Damage, Decode, Member, Millis, Raw, Result, Tier, Token, UserId, arguments, reply};

/// Bytes that are encoded with MessagePack's binary type.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Binary(pub Vec<u8>);

impl Serialize for Binary {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0)
    }
}

impl Decode for Binary {
    fn decode(raw: Raw<'_>) -> Result<Self> {
        match raw.token() {
            Token::Binary(bytes) => Ok(Self(bytes.to_vec())),
            _ => Err(raw.wrong_type("binary")),
        }
    }
}

arguments! {
    /// The users and tiers that a backup or a restore covers. A list that is not given means all.
    #[derive(Default)]
    pub struct Extent {
        pub users: Option<Vec<UserId>>,
        pub tiers: Option<Vec<Tier>>,
    }
}

impl Extent {
    pub fn has_user(&self, user: &UserId) -> bool {
        self.users.as_ref().is_none_or(|users| users.contains(user))
    }

    pub fn has_tier(&self, tier: Tier) -> bool {
        self.tiers.as_ref().is_none_or(|tiers| tiers.contains(&tier))
    }
}

arguments! {
    #[derive(Default)]
    pub struct BeginBackup {
        /// Makes an archive of the memories that are older than this, instead of a backup.
        pub older_than_ms: Option<u64>,
        ..extent: Extent,
    }
}

reply! {
    pub struct BackupBegun {
        /// The id of the master key that opens the backup.
        pub key: String,
    }
}

arguments! {
    #[derive(Default)]
    pub struct ReadBackup {}
}

reply! {
    pub struct BackupPart {
        pub bytes: Binary,
        /// Whether this is the last part.
        pub end: bool,
        /// `memories` and `users` count what the backup holds so far.
        pub memories: u64,
        pub users: u64,
        /// On the last part, the number of damaged things that the backup lacks, if there are any.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub damaged: Option<u64>,
        /// The first few of them.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub damage: Option<Vec<Damage>>,
    }
}

arguments! {
    #[derive(Default)]
    pub struct ConfirmBackup {}
}

reply! {
    pub struct BackupConfirmed {
        /// This is false if the backup covered only some users or tiers.
        pub is_last_backup: bool,
    }
}

arguments! {
    #[derive(Default)]
    pub struct BeginRestore {
        pub dry_run: Option<bool>,
        /// Also replaces newer memories and users' settings.
        pub overwrite: Option<bool>,
        /// Also restores users whom this store has forgotten.
        pub revive: Option<bool>,
        /// The text of another store's key file.
        pub keys: Option<String>,
        ..extent: Extent,
    }
}

reply! {
    pub struct RestoreBegun {}
}

arguments! {
    #[derive(Default)]
    pub struct WriteBackup {
        pub bytes: Option<Binary>,
        /// Whether these are the backup's last bytes.
        pub end: Option<bool>,
    }
}

reply! {
    #[derive(Default)]
    pub struct Restored {
        /// When the backup was begun.
        pub taken_at: Millis,
        pub restored: u64,
        /// The number of memories that the store already has in the same form.
        pub unchanged: u64,
        /// The number of memories whose id or key belongs to a newer memory in the store.
        pub newer: u64,
        /// The number of memories whose TTL or retention has ended.
        pub expired: u64,
        /// The number of memories whose collection is full, or holds vectors of another model.
        pub unfit: u64,
        /// The first few users who were skipped because this store has forgotten them.
        pub forgotten_users: Vec<UserId>,
    }
}

reply! {
    #[derive(Default)]
    pub struct BackupWritten {
        /// The report, which is set at the end of a restore's second pass.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub restore: Option<Restored>,
        /// The number of memories that were deleted, which is set once an archive has been read back.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub deleted: Option<u64>,
    }
}
