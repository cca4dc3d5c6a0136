//! Scheduled backups and compactions. The time of each job's last run comes from what it wrote, so the schedule
//! survives a restart.

use std::ops::Range;

use anyhow::{Context, Result};
use memoryd_engine::{Engine, Transfer};
use memoryd_protocol::{BeginBackup, Millis};
use tokio::sync::watch;

use crate::backups::{self, BackupPath, Series};
use crate::output;
use crate::settings::Schedule;

const RETRY_MS: Millis = 5 * 60 * 1000;

/// The period during which a job is not due.
#[derive(Default)]
struct JobTimer(Range<Millis>);

impl JobTimer {
    /// Runs `job` if it may be due. `job` returns the time of its last run, and a summary if it ran just now.
    async fn run(
        &mut self,
        engine: &Engine,
        (name, every_ms): (&'static str, Millis),
        job: impl AsyncFnOnce(Millis) -> Result<(Millis, Option<String>)>,
    ) {
        let now = engine.now();
        // The wait also ends if the clock has gone back.
        if self.0.contains(&now) {
            return;
        }
        match engine.run_with_lease(name, job(now)).await.map_err(Into::into).and_then(Option::transpose) {
            Ok(None) => {}
            Ok(Some((last_run, done))) => {
                self.0 = last_run..last_run.saturating_add(every_ms);
                match done {
                    Some(done) => engine.report_task(name, Ok(done)),
                    None => engine.clear_task_failure(name),
                }
            }
            Err(error) => {
                let error = format!("{error:#}");
                tracing::warn!(task = name, error, "a scheduled task failed");
                engine.report_task(name, Err(error));
                self.0 = now..now + RETRY_MS.min(every_ms);
            }
        }
    }
}

async fn back_up(
    engine: &Engine,
    to: &BackupPath,
    schedule: &Schedule,
    now: Millis,
) -> Result<(Millis, Option<String>)> {
    // An AWS profile can run a command to get its keys.
    let to = to.clone();
    let location = tokio::task::spawn_blocking(move || to.location()).await??;
    let earlier = Series::Scheduled.list(&location).await;
    let earlier = earlier.with_context(|| format!("cannot list {}", location.file(String::new())))?;
    if let Some((last, _)) =
        earlier.iter().rfind(|(at, _)| (0..schedule.backup_every_ms).contains(&(now - at)))
    {
        return Ok((*last, None));
    }
    let (file, mut transfer) = (location.file(Series::Scheduled.name_at(now)?), Transfer::default());
    transfer.begin_backup(engine, BeginBackup::default()).await?;
    let last = backups::save(&file, Series::Scheduled.kind(), async || Ok(transfer.read().await?)).await;
    let last = last.with_context(|| format!("cannot write {file}"))?;
    transfer.confirm(engine).await?;
    if let Some(damaged) = last.damaged {
        // Only the earlier backups still have what is damaged, so none of them is deleted.
        let memories = output::memories(last.memories);
        return Ok((
            now,
            Some(format!("{memories} to {file}, without {damaged} damaged; earlier backups are kept")),
        ));
    }
    for (_, name) in earlier.into_iter().rev().skip(schedule.backups_kept - 1) {
        location.file(name).remove().await?;
    }
    Ok((now, Some(format!("{} to {file}", output::memories(last.memories)))))
}

async fn compact(engine: &Engine, every_ms: Millis, now: Millis) -> Result<(Millis, Option<String>)> {
    if let Some(last) = engine.compacted_at().filter(|at| (0..every_ms).contains(&(now - at))) {
        return Ok((last, None));
    }
    let done = engine.compact().await?;
    Ok((now, Some(format!("from {} to {} bytes", done.bytes_before, done.bytes_after))))
}

async fn until_one_ends(engine: Engine, waits: Vec<Range<Millis>>) {
    loop {
        engine.ticker().tick().await;
        if !waits.iter().all(|wait| wait.contains(&engine.now())) {
            return;
        }
    }
}

/// Runs the scheduled jobs. They write files synchronously, so this must not run on a worker thread.
pub async fn run(engine: Engine, mut schedules: watch::Receiver<Schedule>) {
    let (mut backups, mut compactions) = (JobTimer::default(), JobTimer::default());
    loop {
        let schedule = schedules.borrow_and_update().clone();
        if let Some(every_ms) = schedule.compact_every_ms {
            compactions
                .run(&engine, ("compact", every_ms), async |now| compact(&engine, every_ms, now).await)
                .await;
        } else {
            engine.clear_task_failure("compact");
        }
        if let Some(to) = &schedule.backup_to {
            let job = async |now| back_up(&engine, to, &schedule, now).await;
            backups.run(&engine, ("backup", schedule.backup_every_ms), job).await;
        } else {
            engine.clear_task_failure("backup");
        }
        let timers =
            [(schedule.compact_every_ms.is_some(), &compactions), (schedule.backup_to.is_some(), &backups)];
        let waits =
            timers.into_iter().filter(|(is_on, _)| *is_on).map(|(_, timer)| timer.0.clone()).collect();
        tokio::select! {
            _ = engine.ticker().run(until_one_ends(engine.clone(), waits)) => {}
            Ok(()) = schedules.changed() => (backups, compactions) = Default::default(),
        }
    }
}
