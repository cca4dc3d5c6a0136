//! `forget`: deletes a selection, in steps that do not hold up other writes for long.

use std::sync::Arc;

use memoryd_index::{Criteria, VersionRef};
use memoryd_protocol::{Deleted, Error, Forget, Millis, Packed, Result, UserId, limits};

use super::receipt::{Claim, claim};
use crate::Engine;
use crate::erasure::Occasion;
use crate::policy::Preferences;
use crate::read::Selector;
use crate::transaction::{Removal, Transaction};
use crate::users::User;
use crate::vault::Parts;

impl Engine {
    pub async fn forget(&self, user: &UserId, forget: Forget) -> Result<Packed> {
        let user = self.user(user).await?;
        let (claim, is_whole) = (claim(&forget.request_key, &forget), forget.all == Some(true));
        let earlier = match claim.clone() {
            Some(claim) => self.transact(0, &user, move |it| it.earlier_reply(&claim)).await?,
            None => None,
        };
        let reply = match earlier {
            Some(reply) => reply,
            None if is_whole => {
                let reply = self.delete_selection(&user, forget, None).await?;
                let reset = |preferences: &mut Preferences| Packed::new(&std::mem::take(preferences));
                self.configure(&user.id, None, reset).await?;
                self.transact(0, &user, |transaction| transaction.once(claim, |_| Ok(reply))).await?
            }
            None => self.delete_selection(&user, forget, claim).await?,
        };
        if is_whole {
            // On a retry too, since the first try may have been cut off before this.
            self.renew_keys(&user, Occasion::Forgetting).await?;
        }
        Ok(reply)
    }

    async fn delete_selection(
        &self,
        user: &Arc<User>,
        forget: Forget,
        claim: Option<Claim>,
    ) -> Result<Packed> {
        let find = self.read(user, move |reader| {
            let mut selector = Selector::new(&forget.selection)?;
            if selector.criteria.is_everything() && forget.all != Some(true) {
                return Err(Error::invalid(
                    "the selection holds every memory; to forget them all, give `all: true`",
                ));
            }
            // At the dawn of time nothing is hidden, and what is hidden must not outlive a `forget`.
            let picks: Vec<VersionRef> = reader.consistently(|| {
                selector.select(reader, Millis::MIN, |index, slots| {
                    Ok(slots.iter().map(|slot| index.table().row(slot).version_ref()).collect())
                })
            })?;
            Ok((Arc::new(selector.criteria), picks))
        });
        let (criteria, picks) = find.await?;

        let mut steps = Vec::new();
        for store in 0..self.writers.len() {
            let here: Vec<_> =
                picks.iter().copied().filter(|pick| self.core.store_of(pick.tier) == store).collect();
            steps.extend(here.chunks(limits::BATCH_OPERATIONS).map(|picks| (store, picks.to_vec())));
        }
        let (last_store, last_picks) = steps.pop().unwrap_or_default();
        let mut deleted = 0;
        for (store, picks) in steps {
            let criteria = Arc::clone(&criteria);
            deleted +=
                self.transact(store, user, move |transaction| transaction.forget(&picks, &criteria)).await?;
        }
        let finish = move |transaction: &mut Transaction<'_>| {
            Packed::new(&Deleted { deleted: deleted + transaction.forget(&last_picks, &criteria)? })
        };
        self.transact(last_store, user, move |transaction| transaction.once(claim, finish)).await
    }
}

impl Transaction<'_> {
    /// Counts only those that were visible.
    fn forget(&mut self, picks: &[VersionRef], criteria: &Criteria) -> Result<u64> {
        let mut deleted = 0;
        for pick in picks {
            let Some(row) = self.visible(self.by_id(pick.id)) else { continue };
            // One that was written since it was picked may have left the selection.
            if row.version_ref() == *pick
                || criteria.holds(&self.read(pick.id, Parts::value_if(true))?.memory)
            {
                self.remove(row, Removal::Delete);
                deleted += 1;
            }
        }
        Ok(deleted)
    }
}
