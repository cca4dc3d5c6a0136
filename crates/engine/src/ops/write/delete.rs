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
