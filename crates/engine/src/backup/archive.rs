//! An archive's memories are deleted once it has been read back whole.

use foldhash::HashMap;
use memoryd_protocol::{Id, Memory, Millis, Result, UserId};
use memoryd_seal::MasterKeys;

use super::intake::Intake;
use super::take::Taken;
use crate::Engine;
use crate::transaction::{Removal, Transaction};

const STEP_MEMORIES: usize = 1000;

/// It happened before then and was not edited since. Pinned memories and reminders are never old.
pub fn is_old(memory: &Memory, before: Millis) -> bool {
    memory.observed_at < before
        && (memory.version == 1 || memory.updated_at < before)
        && memory.content.pinned != Some(true)
        && memory.content.due_at.is_none()
}

pub struct ReadBack {
    intake: Intake,
    users: Vec<(UserId, HashMap<Id, Taken>)>,
}

impl ReadBack {
    pub fn new(keys: MasterKeys, fingerprint: [u8; 16], users: Vec<(UserId, HashMap<Id, Taken>)>) -> Self {
        Self { intake: Intake::new(keys, Some(fingerprint)), users }
    }

    /// At the end, gives how many memories were deleted.
    pub async fn write(&mut self, engine: &Engine, mut bytes: Vec<u8>, is_end: bool) -> Result<Option<u64>> {
        while self.intake.next(&mut bytes).await?.is_some() {}
        if !is_end {
            return Ok(None);
        }
        self.intake.finish()?;
        let mut deleted = 0;
        for (user, taken) in
            std::mem::take(&mut self.users).into_iter().filter(|(_, taken)| !taken.is_empty())
        {
            let (user, mut taken) = (engine.user(&user).await?, Vec::from_iter(taken));
            let store_of = |(_, taken): &(Id, Taken)| engine.core.store_of(taken.tier);
            taken.sort_unstable_by_key(|it| (store_of(it), it.0));
            let steps =
                taken.chunk_by(|a, b| store_of(a) == store_of(b)).flat_map(|it| it.chunks(STEP_MEMORIES));
            for step in steps.map(<[_]>::to_vec).collect::<Vec<_>>() {
                deleted += engine
                    .transact(store_of(&step[0]), &user, move |it| Ok(it.clear_archived(&step)))
                    .await?;
            }
        }
        Ok(Some(deleted))
    }
}

impl Transaction<'_> {
    /// One that was written since is no longer old, and stays.
    fn clear_archived(&mut self, taken: &[(Id, Taken)]) -> u64 {
        let mark = self.mark();
        for (id, Taken { version, written_at, .. }) in taken {
            let row =
                self.by_id(*id).filter(|row| (row.version, row.books.written_at) == (*version, *written_at));
            row.into_iter().for_each(|row| self.remove(row, Removal::Clear));
        }
        (self.mark() - mark) as u64
    }
}
