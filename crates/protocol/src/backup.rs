//! Backups, compaction and the master key.

use serde::{Serialize, Serializer};

use crate::{Decode, Member, Millis, Raw, Result, Tier, Token, UserId, arguments, reply};

/// Bytes that go as MessagePack's binary.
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
    /// What a backup or a restore takes. With neither, it is everything.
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
        /// Makes it an archive, of the memories that are older than this.
        pub older_than_ms: Option<u64>,
        ..extent: Extent,
    }
}

reply! {
    pub struct BackupBegun {
        /// The id of the master key that opens it.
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
        /// So far.
        pub memories: u64,
        pub users: u64,
    }
}

arguments! {
    #[derive(Default)]
    pub struct ConfirmBackup {}
}

reply! {
    pub struct BackupConfirmed {
        /// False if it was of only some users or tiers.
        pub is_last_backup: bool,
    }
}

arguments! {
    #[derive(Default)]
    pub struct BeginRestore {
        pub dry_run: Option<bool>,
        /// Replaces newer memories, and users' settings, too.
        pub overwrite: Option<bool>,
        /// Brings back users whom this store has forgotten.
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
        /// Whether the backup ends with these.
        pub end: Option<bool>,
    }
}

reply! {
    #[derive(Default)]
    pub struct Restored {
        /// When the backup was begun.
        pub taken_at: Millis,
        pub restored: u64,
        /// The store has them as they are in the backup.
        pub unchanged: u64,
        /// The store has a newer memory with their id or key.
        pub newer: u64,
        /// Their TTL or retention has ended.
        pub expired: u64,
        /// Their collection is full, or holds vectors of another model.
        pub unfit: u64,
        /// The first of the users who were left out because this store has forgotten them.
        pub forgotten_users: Vec<UserId>,
    }
}

reply! {
    #[derive(Default)]
    pub struct BackupWritten {
        /// At the end of a restore's second pass.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub restore: Option<Restored>,
        /// At the end of an archive that has been read back.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub deleted: Option<u64>,
    }
}

arguments! {
    #[derive(Default)]
    pub struct Compact {}
}

reply! {
    pub struct Compacted {
        pub users: u64,
        /// Sealed again under new keys.
        pub records: u64,
        pub bytes_before: u64,
        pub bytes_after: u64,
    }
}

arguments! {
    #[derive(Default)]
    pub struct RotateKey {
        /// The text of a key file that the caller has stored safely. Without it the daemon makes a key.
        pub keys: Option<String>,
    }
}

reply! {
    /// Both are ids, which reveal nothing.
    pub struct Rotated {
        pub key: String,
        pub retired: String,
    }
}
