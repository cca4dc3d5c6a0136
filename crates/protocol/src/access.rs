//! Tokens, users and quotas.

use crate::{Error, Id, Member, Millis, Name, Result, UserId, arguments, limits, reply, text_enum};

text_enum! {
    /// Each level includes the levels before it.
    pub enum Rights {
        Read = "read",
        Write = "write",
        Admin = "admin",
    }
}

arguments! {
    pub struct CreateToken checked by CreateToken::check {
        pub rights: Rights,
        pub users: Option<Vec<UserId>>,
        pub all_users: Option<bool>,
        /// A label that identifies the token in `token.list`.
        pub name: Option<Name>,
    }
}

impl CreateToken {
    fn check(&self) -> Result<()> {
        match (self.users.as_deref(), self.all_users == Some(true)) {
            (Some(users), false) if users.len() > limits::TOKEN_USERS => {
                Err(Error::too_large(format!("`users` exceeds the limit of {}", limits::TOKEN_USERS)))
            }
            (Some([_, ..]), false) | (None, true) => Ok(()),
            _ => Err(Error::invalid("give either `users`, with at least one user, or `all_users: true`")),
        }
    }
}

reply! {
    pub struct TokenInfo {
        pub id: Id,
        pub name: Option<Name>,
        pub rights: Rights,
        /// This is `None` if the token is for all users.
        pub users: Option<Vec<UserId>>,
        pub created_at: Millis,
    }
}

reply! {
    pub struct CreatedToken {
        /// The token itself, which is shown only once. The store keeps only its hash.
        pub token: String,
        ..info: TokenInfo,
    }
}

arguments! {
    #[derive(Default)]
    pub struct ListTokens {}
}

reply! {
    pub struct Tokens {
        pub tokens: Vec<TokenInfo>,
    }
}

arguments! {
    pub struct RevokeToken {
        pub id: Id,
    }
}

arguments! {
    #[derive(Default)]
    pub struct ListUsers {
        pub limit: Option<u64>,
        /// The page starts after this name.
        pub cursor: Option<Name>,
    }
}

reply! {
    pub struct Users {
        pub users: Vec<UserId>,
        pub cursor: Option<Name>,
    }
}

arguments! {
    /// One user's limits. 0 means no limit, and `None` means that the daemon's setting applies.
    #[derive(Copy, Default)]
    pub struct Quota {
        pub max_memories: Option<u64>,
        pub max_bytes: Option<u64>,
    }
}

impl Quota {
    pub fn or(self, other: Self) -> Self {
        Self {
            max_memories: self.max_memories.or(other.max_memories),
            max_bytes: self.max_bytes.or(other.max_bytes),
        }
    }
}

arguments! {
    #[derive(Default)]
    pub struct ConfigureQuota {
        pub reset: Option<bool>,
        ..quota: Quota,
    }
}

reply! {
    /// The user's current usage, and the limits that apply.
    pub struct QuotaUse {
        pub memories: u64,
        pub bytes: u64,
        pub max_memories: Option<u64>,
        pub max_bytes: Option<u64>,
    }
}
