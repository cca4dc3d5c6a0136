//! Starts the background tasks, restarts one that fails, and waits for them at shutdown.

use std::sync::Arc;
use std::time::Duration;

use memoryd_db::{Db, Topic};
use memoryd_protocol::{Maintain, Maintained, Result, limits};
use tokio_util::task::TaskTracker;

use super::discovery::detect::DetectorCache;
use super::erasure::Eraser;
use super::follow::follow_store;
use super::indexes::save_loaded_users;
use super::leases::{TaskLeases, keep_leases};
use super::run::{Run, combine};
use super::status::{TASKS, Task, TaskStatus, add_totals};
use super::{compression, discovery, embedding, expiry, indexes};
use crate::models::Models;
use crate::ticker::{TICK, Ticker};

const INDEX_TICK: Duration = Duration::from_secs(60);

const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub struct Tasks {
    db: Db,
    models: Arc<Models>,
    leases: Arc<TaskLeases>,
    status: Arc<TaskStatus>,
    detectors: DetectorCache,
    eraser: Eraser,
    /// One for each task, so that `maintain` and the task itself never run at once.
    run_locks: [tokio::sync::Mutex<()>; TASKS.len()],
    running: TaskTracker,
    pub ticker: Ticker,
}

impl Tasks {
    pub fn start(db: Db, models: Arc<Models>, status: Arc<TaskStatus>, ticker: Ticker) -> Arc<Self> {
        let leases = Arc::new(TaskLeases::new(db.stores()));
        let running = TaskTracker::new();
        for store in (0..db.stores().len()).filter(|&store| db.stores()[store].is_shared()) {
            running.spawn(follow_store(db.clone(), Arc::clone(&leases), Arc::clone(&status), store));
            running.spawn(keep_leases(db.clone(), Arc::clone(&models), Arc::clone(&leases), store));
        }
        running.spawn(indexes::keep_snapshots_recent(db.clone()));
        let tasks = Arc::new(Self {
            db,
            models,
            leases,
            status,
            detectors: DetectorCache::default(),
            eraser: Eraser::default(),
            run_locks: Default::default(),
            running,
            ticker,
        });
        for (task, name) in TASKS {
            let (ticker, supervised) = (tasks.ticker.clone(), Arc::clone(&tasks).supervise(task, name));
            tasks.running.spawn(async move { ticker.run(supervised).await });
        }
        tasks
    }

    /// Stops the tasks, saves what the loaded users have only in RAM, and stops the writers.
    pub async fn shut_down(&self) {
        self.db.stopping().cancel();
        self.running.close();
        self.running.wait().await;
        if let Err(error) = save_loaded_users(&self.db).await {
            tracing::warn!(%error, "use counts and index snapshots could not be saved");
        }
        self.db.close().await;
    }

    /// `maintain`: runs the upkeep tasks now.
    pub async fn maintain(self: &Arc<Self>, maintain: Maintain) -> Result<Maintained> {
        let run = if maintain.dry_run == Some(true) { Run::Dry } else { Run::Forced };
        let mut report = Maintained::default();
        let mut outcome = Ok(false);
        for task in [Task::Expiry, Task::Retention, Task::Compression, Task::Indexes] {
            outcome = combine(outcome, self.run_task(task, run, &mut report).await);
        }
        report.memories.truncate(limits::REPORT_ITEMS);
        outcome.map(|_| report)
    }

    async fn supervise(self: Arc<Self>, task: Task, name: &'static str) {
        let stopping = self.db.stopping();
        let topic = match task {
            Task::Embedding => Some(Topic::Texts),
            Task::LongEmbedding => Some(Topic::LongTexts),
            Task::Discovery => Some(Topic::Discoveries),
            _ => None,
        };
        let uses_model = topic.is_some();
        let mut model_work = self.db.subscribe(topic.unwrap_or(Topic::Commits));
        let mut lease_gained = self.leases.subscribe();
        let mut pause = TICK;
        while !stopping.is_cancelled() {
            match self.run_task(task, Run::Routine, &mut Maintained::default()).await {
                Ok(has_more) => {
                    pause = TICK;
                    tokio::select! {
                        () = async {}, if has_more => {}
                        _ = model_work.changed(), if uses_model => {}
                        _ = lease_gained.changed(), if uses_model => {}
                        () = self.ticker.tick(), if task != Task::Indexes => {}
                        () = tokio::time::sleep(INDEX_TICK), if task == Task::Indexes => {}
                        () = stopping.cancelled() => {}
                    }
                }
                Err(error) => {
                    // The error is safe to log, because the engine's own errors quote no user's text.
                    tracing::warn!(task = name, %error, restart_in = ?pause, "a background task failed");
                    stopping.run_until_cancelled(tokio::time::sleep(pause)).await;
                    pause = LONGEST_PAUSE.min(pause * 2);
                }
            }
        }
    }

    /// Returns whether the task has more to do right away.
    async fn run_task(self: &Arc<Self>, task: Task, run: Run, report: &mut Maintained) -> Result<bool> {
        let _running = self.run_locks[task as usize].lock().await;
        let tasks = Arc::clone(self);
        // The run is a job of its own, so that a panic ends only this run.
        let job = self.ticker.run(async move {
            let mut done = Maintained::default();
            (tasks.dispatch(task, run, &mut done).await, done)
        });
        let (outcome, done) = job.await.unwrap_or_else(|error| (Err(error), Maintained::default()));
        if run != Run::Dry {
            self.status.record_run(task, self.db.clock().now(), &outcome, &done);
        }
        add_totals(report, &done);
        report.memories.extend(done.memories);
        outcome
    }

    async fn dispatch(&self, task: Task, run: Run, report: &mut Maintained) -> Result<bool> {
        let Self { db, models, leases, detectors, .. } = self;
        match task {
            Task::Expiry => expiry::free_expired(db, leases, run, report).await,
            Task::Retention => expiry::apply_retention(db, leases, run, report).await,
            Task::Compression => compression::recompress(db, leases, run, report).await,
            Task::Indexes => indexes::maintain_indexes(db, leases, run, report).await,
            Task::Erasure => self.eraser.run(db, leases).await,
            Task::Embedding => embedding::embed_backlog(db, models, leases, false).await,
            Task::LongEmbedding => embedding::embed_backlog(db, models, leases, true).await,
            Task::Discovery => discovery::process_discoveries(db, models, leases, detectors).await,
            Task::Ram => db.evict(0).await.map(|()| false),
        }
    }
}
