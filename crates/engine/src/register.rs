//! What the store keeps that belongs to no user: tokens and quotas. No backup has it.

use std::sync::Arc;

use memoryd_protocol::{Digest, Millis, Quota, Result, TokenInfo, UserId, reply};
use memoryd_store::Bytes;

use crate::Engine;
use crate::commit::{Committer, StoreEdit};
use crate::failure::from_store;
use crate::store::Store;
use crate::vault;

pub const KEY: &[u8] = b"a";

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
    pub struct Register {
        pub tokens: Vec<Token>,
        /// In the order of the users' names.
        pub quotas: Vec<OwnQuota>,
        pub compacted_at: Option<Millis>,
        pub backed_up_at: Option<Millis>,
    }
}

impl Register {
    pub fn read(store: &Store) -> Result<Self> {
        let sealed = store.backend.get_many(&[Bytes::from(KEY)]).map_err(from_store)?.pop().flatten();
        sealed
            .map_or_else(|| Ok(Self::default()), |sealed| vault::open(store.keyring().store(), KEY, &sealed))
    }
}

impl Engine {
    pub(crate) async fn edit_register<T: Send + 'static>(
        &self,
        edit: impl FnOnce(&mut Register) -> Result<T> + Clone + Send + 'static,
    ) -> Result<T> {
        let commit = |committer: &mut Committer<'_>| {
            let mut register = Register::clone(&committer.core.register.borrow());
            let answer = edit(&mut register)?;
            let sealed = vault::seal(committer.store().keyring().store(), KEY, &register);
            committer.commit_edit(StoreEdit {
                records: vec![(Bytes::from(KEY), Some(sealed))],
                then: Some(Box::new(|core, _| drop(core.register.send_replace(Arc::new(register))))),
                ..StoreEdit::default()
            })?;
            Ok(answer)
        };
        self.writers[self.core.store_of_preferences()].alone(commit).await
    }
}
