//! Saves a loaded user's use counts.

use std::sync::Arc;

use memoryd_protocol::Result;
use memoryd_records::{RecordKind, numbered};

use crate::reader::spawn_read;
use crate::state::DbState;
use crate::users::user::User;
use crate::writers::Writers;

pub(crate) async fn save_usage(db: &Arc<DbState>, writers: &Writers, user: &Arc<User>) -> Result<()> {
    if !user.usage.take_unsaved() {
        return Ok(());
    }
    let mut saving = Saving { user, is_saved: false };
    let encode = spawn_read(db, user, |reader| {
        let has_memories = reader.index().table().stored() > 0;
        Ok(reader.user.usage.encode(has_memories, reader.now()))
    });
    let encoded = encode.await?;
    let save = writers.write(db.stores.home_position(), user, |txn| {
        txn.set_record(RecordKind::Usage, numbered(0), encoded);
        Ok(())
    });
    save.await?;
    saving.is_saved = true;
    Ok(())
}

/// Marks the use counts as unsaved again, unless their save succeeds.
struct Saving<'a> {
    user: &'a User,
    is_saved: bool,
}

impl Drop for Saving<'_> {
    fn drop(&mut self) {
        if !self.is_saved {
            self.user.usage.mark_unsaved();
        }
    }
}
