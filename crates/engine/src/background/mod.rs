//! The work that no request waits for. Each task takes short steps, and is started again if it fails.

mod compression;
mod embedding;
mod expiry;
mod indexes;
mod pace;

use std::collections::BTreeMap;
use std::time::Duration;

use memoryd_protocol::{Maintain, Maintained, Millis, Result, TaskInfo, limits};
use parking_lot::Mutex;
use tokio_util::task::TaskTracker;

use crate::failure::internal;
use crate::sharing::Duty;
use crate::{Engine, discovery};

/// How often a task with nothing to do looks again.
const TICK: Duration = Duration::from_secs(1);
const INDEX_TICK: Duration = Duration::from_secs(60);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq)]
enum Task {
    Expiry,
    Retention,
    Compression,
    Indexes,
    Embedding,
    /// Long texts have a task of their own, so that one of them does not hold up every short one.
    LongEmbedding,
    Discovery,
    Ram,
}

const TASKS: [(Task, &str); 8] = [
    (Task::Expiry, "expiry"),
    (Task::Retention, "retention"),
    (Task::Compression, "compression"),
    (Task::Indexes, "index_maintenance"),
    (Task::Embedding, "embedding"),
    (Task::LongEmbedding, "long_embedding"),
    (Task::Discovery, "discovery"),
    (Task::Ram, "ram"),
];

#[derive(Clone, Copy, PartialEq)]
enum Run {
    Routine,
    /// Asked for, so it does what it would otherwise let gather.
    Forced,
    Dry,
}

impl Run {
    /// What is asked for is done here, whichever daemon has the duty.
    fn duty(self) -> Option<Duty> {
        (self == Self::Routine).then_some(Duty::Upkeep)
    }
}

#[derive(Default)]
struct Standing {
    last_run: Option<Millis>,
    failure: Option<String>,
    failures: u64,
    /// Since the daemon started.
    totals: Maintained,
}

#[derive(Default)]
pub struct Tasks {
    pub pace: pace::Pace,
    standings: [Mutex<Standing>; TASKS.len()],
    /// So that `maintain` and the task itself never run at once.
    turns: [tokio::sync::Mutex<()>; TASKS.len()],
    /// The scheduled ones and the followers, once they have run.
    scheduled: Mutex<BTreeMap<String, TaskInfo>>,
}

impl Tasks {
    pub fn describe(&self) -> Vec<TaskInfo> {
        let describe = |(task, name): (Task, &str)| {
            let Standing { last_run, failure, failures, totals } = &*self.standings[task as usize].lock();
            let Maintained {
                expired,
                past_retention,
                recompressed,
                bytes_saved,
                dead_entries,
                snapshots,
                receipts,
                ..
            } = totals;
            let result = match (failure, task) {
                (Some(failure), _) => format!("failed: {failure}"),
                _ if last_run.is_none() => "not run yet".into(),
                (_, Task::Expiry) => format!("ok; {expired} freed since the start"),
                (_, Task::Retention) => format!("ok; {past_retention} freed since the start"),
                (_, Task::Compression) => {
                    format!("ok; {recompressed} records rewritten, {bytes_saved} bytes saved")
                }
                (_, Task::Indexes) => format!(
                    "ok; {dead_entries} dead entries and {receipts} receipts dropped, {snapshots} snapshots saved"
                ),
                _ => "ok".into(),
            };
            TaskInfo {
                name: name.into(),
                last_run: *last_run,
                result,
                failures: *failures,
                failing: failure.is_some(),
            }
        };
        TASKS.map(describe).into_iter().chain(self.scheduled.lock().values().cloned()).collect()
    }
}

fn add(totals: &mut Maintained, more: &Maintained) {
    totals.expired += more.expired;
    totals.past_retention += more.past_retention;
    totals.recompressed += more.recompressed;
    totals.bytes_saved += more.bytes_saved;
    totals.dead_entries += more.dead_entries;
    totals.snapshots += more.snapshots;
    totals.receipts += more.receipts;
}

impl Engine {
    /// Says whether the task has more to do at once.
    async fn run_task(&self, task: Task, run: Run, report: &mut Maintained) -> Result<bool> {
        let _turn = self.core.tasks.turns[task as usize].lock().await;
        let engine = self.clone();
        // On a task of its own, so that a panic ends only this run.
        let running = tokio::spawn(async move {
            let mut report = Maintained::default();
            let outcome = match task {
                Task::Expiry => expiry::free_expired(&engine, run, &mut report).await,
                Task::Retention => expiry::apply_retention(&engine, run, &mut report).await,
                Task::Compression => compression::run(&engine, run, &mut report).await,
                Task::Indexes => indexes::run(&engine, run, &mut report).await,
                Task::Embedding | Task::LongEmbedding => {
                    embedding::round(engine, task == Task::LongEmbedding).await
                }
                Task::Discovery => discovery::round(engine).await,
                Task::Ram => engine.shed(0).await.map(|()| false),
            };
            (outcome, report)
        });
        let (outcome, done) = running.await.unwrap_or_else(|_| (Err(internal()), Maintained::default()));
        if run != Run::Dry {
            let standing = &mut *self.core.tasks.standings[task as usize].lock();
            standing.last_run = Some(self.core.clock.now());
            standing.failure = outcome.as_ref().err().map(|error| error.message.clone());
            standing.failures += u64::from(outcome.is_err());
            add(&mut standing.totals, &done);
        }
        add(report, &done);
        report.memories.extend(done.memories);
        outcome
    }

    /// Has `info` show how a run of a task that is not among these went.
    pub fn report_task(&self, name: &str, outcome: Result<String, String>) {
        let mut scheduled = self.core.tasks.scheduled.lock();
        let failing = outcome.is_err();
        let failures = scheduled.get(name).map_or(0, |task| task.failures) + u64::from(failing);
        let result = outcome.map_or_else(|why| format!("failed: {why}"), |what| format!("ok; {what}"));
        scheduled.insert(
            name.into(),
            TaskInfo { name: name.into(), last_run: Some(self.now()), result, failures, failing },
        );
    }

    /// For a task that has failed, and is no longer to run here.
    pub fn withdraw_failure(&self, name: &str) {
        self.core.tasks.scheduled.lock().retain(|task, info| task != name || !info.failing);
    }

    pub async fn maintain(&self, maintain: Maintain) -> Result<Maintained> {
        let (run, mut report) =
            (if maintain.dry_run == Some(true) { Run::Dry } else { Run::Forced }, Maintained::default());
        let mut outcome = Ok(false);
        for task in [Task::Expiry, Task::Retention, Task::Compression, Task::Indexes] {
            outcome = combine(outcome, self.run_task(task, run, &mut report).await);
        }
        report.memories.truncate(limits::REPORT_ITEMS);
        outcome.map(|_| report)
    }
}

pub fn start(engine: &Engine, running: &TaskTracker) {
    for (task, name) in TASKS {
        running.spawn(supervise(engine.clone(), task, name));
    }
}

async fn supervise(engine: Engine, task: Task, name: &'static str) {
    let stopping = &engine.core.stopping;
    let uses_model = matches!(task, Task::Embedding | Task::LongEmbedding | Task::Discovery);
    let tick = if task == Task::Indexes { INDEX_TICK } else { TICK };
    let (mut work_arrived, mut pause) = (engine.core.work_arrived.subscribe(), TICK);
    while !stopping.is_cancelled() {
        match engine.run_task(task, Run::Routine, &mut Maintained::default()).await {
            Ok(has_more) => {
                pause = TICK;
                tokio::select! {
                    () = async {}, if has_more => {}
                    _ = work_arrived.changed(), if uses_model => {}
                    () = tokio::time::sleep(tick) => {}
                    () = stopping.cancelled() => {}
                }
            }
            Err(error) => {
                // The engine's own errors quote no user text.
                tracing::warn!(task = name, %error, restart_in = ?pause, "a background task failed");
                stopping.run_until_cancelled(tokio::time::sleep(pause)).await;
                pause = LONGEST_PAUSE.min(pause * 2);
            }
        }
    }
}

/// Joins the steps of a run. One user's failure does not stop the others, and counts when they are done.
pub fn combine(so_far: Result<bool>, step: Result<bool>) -> Result<bool> {
    match (so_far, step) {
        (Ok(true), _) | (_, Ok(true)) => Ok(true),
        (so_far, step) => so_far.and(step),
    }
}
