//! The list of background tasks, and the result of each one's last run.

use std::collections::BTreeMap;

use memoryd_protocol::{Maintained, Millis, Result, TaskInfo};
use parking_lot::Mutex;

#[derive(Clone, Copy, PartialEq)]
pub enum Task {
    Expiry,
    Retention,
    Compression,
    Indexes,
    Erasure,
    Embedding,
    /// Long texts have a task of their own, so that one of them does not hold up every short one.
    LongEmbedding,
    Discovery,
    Ram,
}

pub const TASKS: [(Task, &str); 9] = [
    (Task::Expiry, "expiry"),
    (Task::Retention, "retention"),
    (Task::Compression, "compression"),
    (Task::Indexes, "index_maintenance"),
    (Task::Erasure, "erasure"),
    (Task::Embedding, "embedding"),
    (Task::LongEmbedding, "long_embedding"),
    (Task::Discovery, "discovery"),
    (Task::Ram, "ram"),
];

#[derive(Default)]
struct TaskState {
    last_run: Option<Millis>,
    failure: Option<String>,
    failures: u64,
    /// The totals since the daemon started.
    totals: Maintained,
}

#[derive(Default)]
pub struct TaskStatus {
    states: [Mutex<TaskState>; TASKS.len()],
    /// The scheduled jobs and the followers of shared stores, once they have run.
    scheduled: Mutex<BTreeMap<String, TaskInfo>>,
}

impl TaskStatus {
    pub fn record_run(&self, task: Task, now: Millis, outcome: &Result<bool>, done: &Maintained) {
        let mut state = self.states[task as usize].lock();
        state.last_run = Some(now);
        state.failure = outcome.as_ref().err().map(|error| error.message.clone());
        state.failures += u64::from(outcome.is_err());
        add_totals(&mut state.totals, done);
    }

    /// Records the result of a job that is not in [`TASKS`].
    pub fn report(&self, name: &str, now: Millis, outcome: Result<String, String>) {
        let mut scheduled = self.scheduled.lock();
        let failing = outcome.is_err();
        let failures = scheduled.get(name).map_or(0, |task| task.failures) + u64::from(failing);
        let result = outcome.map_or_else(|why| format!("failed: {why}"), |what| format!("ok; {what}"));
        scheduled.insert(
            name.into(),
            TaskInfo { name: name.into(), last_run: Some(now), result, failures, failing },
        );
    }

    pub fn remove(&self, name: &str) {
        self.scheduled.lock().remove(name);
    }

    /// Removes a failed job that no longer runs on this daemon.
    pub fn clear_task_failure(&self, name: &str) {
        self.scheduled.lock().retain(|task, info| task != name || !info.failing);
    }

    pub fn describe(&self) -> Vec<TaskInfo> {
        let describe = |(task, name): (Task, &str)| {
            let TaskState { last_run, failure, failures, totals } = &*self.states[task as usize].lock();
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

pub fn add_totals(totals: &mut Maintained, more: &Maintained) {
    totals.expired += more.expired;
    totals.past_retention += more.past_retention;
    totals.recompressed += more.recompressed;
    totals.bytes_saved += more.bytes_saved;
    totals.dead_entries += more.dead_entries;
    totals.snapshots += more.snapshots;
    totals.receipts += more.receipts;
}
