//! Keeps the folders of `[[sources]]` in step.
//!
//! A change in a folder only wakes its task, which then scans the folder and syncs the files that differ. So renames,
//! new `.gitignore` rules and lost events need no handling of their own.

mod follower;
mod store;
mod watcher;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use memoryd_engine::Engine;
use tokio::runtime::Handle;
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use self::follower::Follower;
use crate::settings::Source;

/// An editor saves in several steps, so a scan waits until the folder has been quiet for this long.
const DEBOUNCE: Duration = Duration::from_millis(150);
const MAX_DEBOUNCE: Duration = Duration::from_secs(1);

fn task_name(source: &Source) -> String {
    format!("source {}", source.folder.display())
}

/// Returns the folders of the other sources that store to the same place. Each of those syncs its own files.
fn neighbours(source: &Source, all: &[Source]) -> Vec<PathBuf> {
    let has_same_place =
        |it: &&Source| (&it.user, &it.options.collection) == (&source.user, &source.options.collection);
    all.iter().filter(has_same_place).map(|other| other.folder.clone()).collect()
}

async fn next_change(changed: &Notify, at_latest: Duration) {
    if timeout(at_latest, changed.notified()).await.is_ok() {
        let quiet = async { while timeout(DEBOUNCE, changed.notified()).await.is_ok() {} };
        timeout(MAX_DEBOUNCE, quiet).await.ok();
    }
}

async fn follow(engine: Engine, source: Source, neighbours: Vec<PathBuf>, stop: CancellationToken) {
    let (name, changed) = (task_name(&source), Arc::new(Notify::new()));
    let mut follower = Follower::new(engine.clone(), source, neighbours, Arc::clone(&changed), stop.clone());
    let mut last_failure = None;
    while !stop.is_cancelled() {
        let round = tokio::task::spawn_blocking(move || {
            let outcome = Handle::current().block_on(follower.sync());
            (follower, outcome.map_err(|error| format!("{error:#}")))
        });
        let Ok((returned, outcome)) = round.await else {
            return engine
                .report_task(&name, Err("it ended by a fault of memoryd; restart the daemon".into()));
        };
        follower = returned;
        // A folder that stays away is one failure, however often it is looked for.
        let failure = outcome.clone().err();
        if failure.is_none() || failure != last_failure {
            engine.report_task(&name, outcome);
        }
        last_failure = failure;
        stop.run_until_cancelled(next_change(&changed, follower.scan_interval)).await;
    }
    engine.remove_task(&name);
}

/// Follows each source until `shutdown`, and starts anew whenever the list changes.
pub async fn run(engine: Engine, mut lists: watch::Receiver<Vec<Source>>, shutdown: CancellationToken) {
    while !shutdown.is_cancelled() {
        let (sources, stop) = (lists.borrow_and_update().clone(), shutdown.child_token());
        let mut tasks = JoinSet::new();
        for source in &sources {
            tasks.spawn(follow(engine.clone(), source.clone(), neighbours(source, &sources), stop.clone()));
        }
        let has_changed = async { lists.wait_for(|now| *now != sources).await.is_ok() };
        let goes_on = shutdown.run_until_cancelled(has_changed).await == Some(true);
        stop.cancel();
        while tasks.join_next().await.is_some() {}
        if !goes_on {
            return;
        }
    }
}
