//! Seals stored memories again when the compression settings are not the ones that they follow.

use memoryd_protocol::{Maintained, Result, UserId};

use super::{Run, combine};
use crate::Engine;
use crate::reseal::{Reason, Resealed};
use crate::vault::Shelf;

pub async fn run(engine: &Engine, run: Run, report: &mut Maintained) -> Result<bool> {
    let (wanted, mut outcome) = (Some(engine.core.tuning().compression_digest), Ok(false));
    for (store, user) in engine.core.users_owed(run.duty(), |agenda| agenda.compression != wanted) {
        outcome = combine(outcome, for_user(engine, store, &user, run, report).await.map(|()| false));
    }
    outcome
}

async fn for_user(
    engine: &Engine,
    store: usize,
    user: &UserId,
    run: Run,
    report: &mut Maintained,
) -> Result<()> {
    let (user, wanted) = (engine.user(user).await?, Some(engine.core.tuning().compression_digest));
    let reason = Reason::Compression { is_dry: run == Run::Dry };
    let mut done = Resealed::default();
    let resealed = engine.reseal(store, &user, &Shelf::OF_MEMORIES, reason, &mut done).await;
    report.recompressed += done.records;
    report.bytes_saved += done.bytes_saved;
    resealed?;
    let finish = engine.transact(store, &user, move |transaction| {
        transaction.note(move |agenda| agenda.compression = wanted);
        Ok(())
    });
    if run == Run::Dry || done.was_cut_short { Ok(()) } else { finish.await }
}
