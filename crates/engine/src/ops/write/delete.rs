//! `delete`: removes one memory.

use memoryd_db::{Removal, Transaction};
use memoryd_protocol::{Delete, Deleted, Result};

use super::common::{check_version, find_visible};

pub fn delete(txn: &mut Transaction<'_>, delete: &Delete) -> Result<Deleted> {
    let row = find_visible(txn, &delete.address);
    check_version(delete.if_version, row.as_ref())?;
    let Some(row) = row else { return Ok(Deleted { deleted: 0 }) };
    txn.remove(row, Removal::Delete);
    Ok(Deleted { deleted: 1 })
}

/// Like [`delete`], but it also deletes a damaged memory. That cannot be undone, so it is not part of a batch.
pub fn delete_alone(txn: &mut Transaction<'_>, args: &Delete) -> Result<Deleted> {
    let done = delete(txn, args)?;
    match txn.stores().damaged_at(txn.user_id(), &args.address).filter(|_| done.deleted == 0) {
        Some((_, id)) => Ok(Deleted { deleted: txn.remove_damaged(id)?.into() }),
        None => Ok(done),
    }
}
