//! The discovery task: it judges whether discoveries are new, and detects findings in turns.

mod claim;
mod cues;
pub mod detect;
mod detector;
mod novelty;
mod sameness;
mod statement;
mod vocabulary;
mod words;

use std::sync::Arc;

use memoryd_db::Db;
use memoryd_embed::State;
use memoryd_protocol::{Result, Tier};

use self::detect::DetectorCache;
use super::leases::{TaskLease, TaskLeases};
use super::run::combine;
use crate::models::Models;

/// Takes one step for each user who has discoveries to judge or turns to examine.
pub async fn process_discoveries(
    db: &Db,
    models: &Arc<Models>,
    leases: &TaskLeases,
    detectors: &DetectorCache,
) -> Result<bool> {
    detectors.remove_unused();
    let state = models.embedder.state();
    let discoveries = db.stores().position_of(Tier::Discovery);
    let mut outcome = Ok(false);
    if !matches!(state, State::Downloading { .. }) && leases.holds(discoveries, TaskLease::Upkeep) {
        for user in db.stores()[discoveries].users_with(|pending_work| pending_work.has_unjudged) {
            outcome = combine(outcome, novelty::step(db, models, &user).await);
        }
    }
    if state == State::Ready && leases.holds(discoveries, TaskLease::Model) {
        for user in db.stores().of(Tier::Session).users_with(|pending_work| pending_work.last_turn.is_some())
        {
            outcome = combine(outcome, detect::step(db, models, detectors, &user).await);
        }
    }
    outcome
}
