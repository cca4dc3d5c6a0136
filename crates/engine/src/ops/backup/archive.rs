//! Deletes an archive's memories once the whole archive has been read back.

use foldhash::HashMap;
use memoryd_db::{Db, Removal, Transaction};
use memoryd_protocol::{Id, Memory, Millis, Result, Tier, UserId};
use memoryd_seal::MasterKeys;

use super::chunk_reader::ChunkReader;

const STEP_MEMORIES: usize = 1000;

/// A memory is old if it was observed before `before` and not edited since. Pins and reminders are never old.
pub fn is_old(memory: &Memory, before: Millis) -> bool {
    memory.observed_at < before
        && (memory.version == 1 || memory.updated_at < before)
        && memory.content.pinned != Some(true)
        && memory.content.due_at.is_none()
}

/// Identifies the version of a memory that a backup holds.
#[derive(Clone, Copy)]
pub struct BackedUp {
    pub tier: Tier,
    pub version: u64,
    pub written_at: Millis,
    pub revision: u64,
}

/// Checks an archive as it is read back, and then deletes its memories.
pub struct ReadBack {
    chunks: ChunkReader,
    users: Vec<(UserId, HashMap<Id, BackedUp>)>,
}

impl ReadBack {
    pub fn new(keys: MasterKeys, fingerprint: [u8; 16], users: Vec<(UserId, HashMap<Id, BackedUp>)>) -> Self {
        Self { chunks: ChunkReader::new(keys, Some(fingerprint)), users }
    }

    /// Returns the number of deleted memories once the last bytes have arrived.
    pub async fn write(&mut self, db: &Db, mut bytes: Vec<u8>, is_end: bool) -> Result<Option<u64>> {
        while self.chunks.next(&mut bytes).await?.is_some() {}
        if !is_end {
            return Ok(None);
        }
        self.chunks.finish()?;
        let mut deleted = 0;
        for (user, taken) in
            std::mem::take(&mut self.users).into_iter().filter(|(_, taken)| !taken.is_empty())
        {
            let user = db.user(&user).await?;
            let mut taken = Vec::from_iter(taken);
            let store_of = |(_, taken): &(Id, BackedUp)| db.stores().position_of(taken.tier);
            taken.sort_unstable_by_key(|it| (store_of(it), it.0));
            let steps =
                taken.chunk_by(|a, b| store_of(a) == store_of(b)).flat_map(|it| it.chunks(STEP_MEMORIES));
            for step in steps.map(<[_]>::to_vec).collect::<Vec<_>>() {
                deleted +=
                    db.write(store_of(&step[0]), &user, move |txn| Ok(clear_archived(txn, &step))).await?;
            }
        }
        Ok(Some(deleted))
    }
}

/// Deletes archived memories, except those that were written again since the archive was taken.
fn clear_archived(txn: &mut Transaction<'_>, taken: &[(Id, BackedUp)]) -> u64 {
    let mark = txn.mark();
    for (id, BackedUp { version, written_at, .. }) in taken {
        let row =
            txn.by_id(*id).filter(|row| (row.version, row.derived.written_at) == (*version, *written_at));
        if let Some(row) = row {
            txn.remove(row, Removal::Clear);
        }
    }
    (txn.mark() - mark) as u64
}
