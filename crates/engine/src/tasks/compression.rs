//! Seals stored memories again after the compression settings have changed.

use memoryd_db::Db;
use memoryd_protocol::{Maintained, Result, UserId};
use memoryd_records::RecordKind;

use super::leases::TaskLeases;
use super::run::{Run, combine};
use crate::ops::reseal::{ResealReason, Resealed, reseal};

pub async fn recompress(db: &Db, leases: &TaskLeases, run: Run, report: &mut Maintained) -> Result<bool> {
    let wanted = Some(db.settings().config().compression_digest);
    let mut outcome = Ok(false);
    for (store, user) in
        leases.users_with(db.stores(), run.lease(), |pending_work| pending_work.compression != wanted)
    {
        outcome = combine(outcome, for_user(db, store, &user, run, report).await.map(|()| false));
    }
    outcome
}

async fn for_user(db: &Db, store: usize, user: &UserId, run: Run, report: &mut Maintained) -> Result<()> {
    let user = db.user(user).await?;
    let wanted = Some(db.settings().config().compression_digest);
    let reason = ResealReason::Compression { is_dry: run == Run::Dry };
    let mut done = Resealed::default();
    let resealed = reseal(db, store, user.id(), &RecordKind::OF_MEMORIES, reason, &mut done).await;
    report.recompressed += done.records;
    report.bytes_saved += done.bytes_saved;
    resealed?;
    let finish = db.write(store, &user, move |txn| {
        txn.edit_pending_work(move |pending_work| pending_work.compression = wanted);
        Ok(())
    });
    if run == Run::Dry || done.was_cut_short { Ok(()) } else { finish.await }
}
