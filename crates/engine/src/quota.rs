//! Bounds on what one user may store.

use memoryd_protocol::{Code, ConfigureQuota, Error, Quota, QuotaUse, Result, UserId, limits};

use crate::Engine;
use crate::engine::Core;
use crate::register::{OwnQuota, Register};
use crate::transaction::{Change, Transaction};

impl Register {
    fn quota_position(&self, user: &UserId) -> Result<usize, usize> {
        self.quotas.binary_search_by(|own| own.user.as_str().cmp(user.as_str()))
    }

    fn set_quota(&mut self, user: UserId, configure: &ConfigureQuota) -> Result<()> {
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

impl Core {
    /// The bounds in force, none of which is 0.
    pub fn quota_of(&self, user: &UserId) -> Quota {
        let (usual, register) = (self.tuning.read().config.quota, self.register.borrow());
        let quota =
            register.quota_position(user).map_or(usual, |position| register.quotas[position].quota.or(usual));
        let [max_memories, max_bytes] =
            [quota.max_memories, quota.max_bytes].map(|it| it.filter(|&it| it > 0));
        Quota { max_memories, max_bytes }
    }
}

impl Transaction<'_> {
    /// A write that adds nothing passes, so a user who is over a new quota can still edit and delete.
    pub(crate) fn check_quota(&self, mark: usize) -> Result<()> {
        let table = self.index.table();
        let measures = [
            (self.quota.max_memories, table.stored() as u64, "memories"),
            (self.quota.max_bytes, table.bytes(), "bytes"),
        ];
        for (position, (most, stored, unit)) in measures.into_iter().enumerate() {
            let Some(most) = most else { continue };
            let growth =
                |changes: &[Change]| changes.iter().map(|change| change.growth[position]).sum::<i64>();
            let total = stored.saturating_add_signed(growth(&self.staged.changes));
            if total > most && growth(&self.staged.changes[mark..]) > 0 {
                let message =
                    format!("the user's quota is {most} {unit}, and this write would make it {total}");
                return Err(Error::new(Code::QuotaExceeded, message));
            }
        }
        Ok(())
    }
}

impl Engine {
    pub async fn configure_quota(&self, user: &UserId, configure: ConfigureQuota) -> Result<QuotaUse> {
        if configure != ConfigureQuota::default() {
            let user = user.clone();
            self.edit_register(move |register| register.set_quota(user, &configure)).await?;
        }
        self.read(&self.user(user).await?, |reader| {
            let Quota { max_memories, max_bytes } = reader.core.quota_of(&reader.user.id);
            let index = reader.user.index.read();
            Ok(QuotaUse {
                memories: index.table().stored() as u64,
                bytes: index.table().bytes(),
                max_memories,
                max_bytes,
            })
        })
        .await
    }
}
