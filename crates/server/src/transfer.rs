//! The operations of a connection's backup or restore.

use std::sync::Arc;

use memoryd_protocol::{BeginBackup, BeginRestore, Error, RestoreBegun, Result, WriteBackup};
use serde::Serialize;

use crate::connection::Connection;
use crate::limits::TRANSFERS;
use crate::rights::Need;

pub enum Step {
    BeginBackup(BeginBackup),
    BeginRestore(BeginRestore),
    Read,
    Write(WriteBackup),
}

impl Connection<'_> {
    pub async fn transfer(&mut self, id: u64, need: Need, step: Step) {
        self.finish_writes().await;
        let (engine, seats) = (&self.server.engine, Arc::clone(&self.server.transfers));
        self.transfer_seat = self.transfer_seat.take().or_else(|| seats.try_acquire_owned().ok());
        if self.transfer_seat.is_none() {
            let is_busy =
                Error::unavailable(format!("{TRANSFERS} backups or restores are under way already"));
            return self.fail(id, is_busy).await;
        }
        self.transfer_need = need;
        match step {
            Step::BeginBackup(begin) => {
                let begun = self.transfer.begin_backup(engine, begin).await;
                self.answer_step(id, begun).await;
            }
            Step::BeginRestore(begin) => {
                let begun = self.transfer.begin_restore(engine, begin).map(|()| RestoreBegun {});
                self.answer_step(id, begun).await;
            }
            Step::Read => {
                let part = self.transfer.read().await;
                self.answer_step(id, part).await;
            }
            Step::Write(write) => {
                let written = self.transfer.write(engine, write).await;
                self.answer_step(id, written).await;
            }
        }
    }

    async fn answer_step<T: Serialize>(&mut self, id: u64, outcome: Result<T>) {
        self.transfer_seat.take_if(|_| self.transfer.is_idle());
        self.reply(id, outcome).await;
    }
}
