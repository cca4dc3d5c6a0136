//! The tokens and quotas, which belong to no user. Backups do not include them.

use memoryd_protocol::{
    ConfigureQuota, Digest, Error, Millis, Quota, Result, TokenInfo, UserId, limits, reply,
};
use memoryd_seal::Keyring;
use memoryd_store::Bytes;

use crate::codec;
use crate::error::from_store;
use crate::layout::ACCESS_TABLE_KEY;
use crate::store::Store;

reply! {
    pub struct Token {
        pub hash: Digest,
        pub info: TokenInfo,
    }
}

reply! {
    pub struct OwnQuota {
        pub user: UserId,
        pub quota: Quota,
    }
}

reply! {
    #[derive(Default)]
    pub struct AccessTable {
        pub tokens: Vec<Token>,
        /// The quotas are sorted by user name.
        pub quotas: Vec<OwnQuota>,
        pub compacted_at: Option<Millis>,
        pub backed_up_at: Option<Millis>,
    }
}

impl AccessTable {
    pub fn read(store: &Store) -> Result<Self> {
        let sealed =
            store.backend.get_many(&[Bytes::from(ACCESS_TABLE_KEY)]).map_err(from_store)?.pop().flatten();
        let Some(sealed) = sealed else { return Ok(Self::default()) };
        // An empty table grants nothing, so it is safe to go on without the damaged one.
        codec::open(store.keyring().store(), ACCESS_TABLE_KEY, &sealed).or_else(|_| {
            store.damaged.add(Bytes::from(ACCESS_TABLE_KEY));
            Ok(Self::default())
        })
    }

    /// Returns the backend key and the sealed table.
    pub fn seal(&self, keyring: &Keyring) -> (Bytes, Option<Bytes>) {
        (Bytes::from(ACCESS_TABLE_KEY), Some(codec::seal(keyring.store(), ACCESS_TABLE_KEY, self)))
    }

    pub fn own_quota(&self, user: &UserId) -> Option<Quota> {
        self.quota_position(user).ok().map(|position| self.quotas[position].quota)
    }

    fn quota_position(&self, user: &UserId) -> Result<usize, usize> {
        self.quotas.binary_search_by(|own| own.user.as_str().cmp(user.as_str()))
    }

    pub fn set_quota(&mut self, user: UserId, configure: &ConfigureQuota) -> Result<()> {
        let old = self.quota_position(&user).ok().map(|position| self.quotas.remove(position).quota);
        let quota = configure.quota.or(old.filter(|_| configure.reset != Some(true)).unwrap_or_default());
        if quota != Quota::default() {
            let (Ok(position) | Err(position)) = self.quota_position(&user);
            self.quotas.insert(position, OwnQuota { user, quota });
        }
        match self.quotas.len() {
            ..=limits::QUOTAS => Ok(()),
            _ => Err(Error::too_large(format!(
                "at most {} users can have a quota of their own",
                limits::QUOTAS
            ))),
        }
    }
}
