//! The operations of a connection's backup or restore.

use std::sync::Arc;

use memoryd_protocol::{BeginBackup, BeginRestore, Error, RestoreBegun, Result, WriteBackup};
use serde::Serialize;

use crate::connection::Connection;
use crate::limits::MAX_TRANSFERS;
use crate::rights::Permission;

pub enum Step {
    BeginBackup(BeginBackup),
    BeginRestore(BeginRestore),
    Read,
    Write(WriteBackup),
}

pub async fn run(connection: &mut Connection<'_>, id: u64, permission: Permission, step: Step) {
    connection.finish_writes().await;
    let engine = &connection.server.engine;
    let permits = Arc::clone(&connection.server.transfers);
    connection.transfer_permit =
        connection.transfer_permit.take().or_else(|| permits.try_acquire_owned().ok());
    if connection.transfer_permit.is_none() {
        let error = Error::unavailable(format!(
            "{MAX_TRANSFERS} backups or restores are already running; try again later"
        ));
        return connection.fail(id, error).await;
    }
    connection.transfer_permission = permission;
    match step {
        Step::BeginBackup(begin) => {
            let begun = connection.transfer.begin_backup(engine, begin).await;
            answer_step(connection, id, begun).await;
        }
        Step::BeginRestore(begin) => {
            let begun = connection.transfer.begin_restore(engine, begin).map(|()| RestoreBegun {});
            answer_step(connection, id, begun).await;
        }
        Step::Read => {
            let part = connection.transfer.read().await;
            answer_step(connection, id, part).await;
        }
        Step::Write(write) => {
            let written = connection.transfer.write(engine, write).await;
            answer_step(connection, id, written).await;
        }
    }
}

async fn answer_step<T: Serialize>(connection: &mut Connection<'_>, id: u64, outcome: Result<T>) {
    connection.transfer_permit.take_if(|_| connection.transfer.is_idle());
    connection.reply(id, outcome).await;
}
