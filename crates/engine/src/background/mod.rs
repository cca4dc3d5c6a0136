//! The work that no request waits for. Each task takes short steps, and logs a failure and goes on.

mod embedding;
mod sweep;

use std::time::Duration;

use memoryd_protocol::Result;
use tokio_util::task::TaskTracker;

use crate::Engine;

/// How often a task with nothing to do looks again.
const TICK: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub fn start(engine: &Engine, tasks: &TaskTracker) {
    // Long texts have a task of their own, so that one of them does not hold up every short one.
    for long in [false, true] {
        tasks.spawn(repeat(engine.clone(), "embedding", true, move |engine| embedding::round(engine, long)));
    }
    tasks.spawn(repeat(engine.clone(), "sweep", false, sweep::round));
}

/// A round tells whether it found work, and so whether the next should follow at once.
async fn repeat<Round: Future<Output = Result<bool>>>(
    engine: Engine,
    task: &'static str,
    wakes_on_backlog: bool,
    round: impl Fn(Engine) -> Round,
) {
    let stopping = &engine.core.stopping;
    let (mut backlog_grew, mut pause) = (engine.core.backlog_grew.subscribe(), TICK);
    while !stopping.is_cancelled() {
        match round(engine.clone()).await {
            Ok(true) => pause = TICK,
            Ok(false) => tokio::select! {
                _ = backlog_grew.changed(), if wakes_on_backlog => {}
                () = tokio::time::sleep(TICK) => {}
                () = stopping.cancelled() => {}
            },
            Err(error) => {
                // The engine's own errors quote no user text.
                tracing::warn!(task, %error, retry_in = ?pause, "background work failed");
                stopping.run_until_cancelled(tokio::time::sleep(pause)).await;
                pause = LONGEST_PAUSE.min(pause * 2);
            }
        }
    }
}

/// Joins the steps of a round. One user's failure counts only when nobody else has work.
fn combine(so_far: Result<bool>, step: Result<bool>) -> Result<bool> {
    match (so_far, step) {
        (Ok(true), _) | (_, Ok(true)) => Ok(true),
        (so_far, step) => so_far.and(step),
    }
}
