//! The discovery tier: the rules that a finding must pass, whether it is new, and finding it in a turn.

mod cues;
mod detect;
mod detector;
mod novelty;
mod rules;
mod sameness;

use memoryd_embed::State;
use memoryd_protocol::{Result, Tier};

pub use self::detector::Detector;
pub use self::rules::Rules;
use crate::Engine;
use crate::background::combine;
use crate::sharing::Duty;

/// One step for each user who has discoveries to judge or turns to look through.
pub async fn round(engine: Engine) -> Result<bool> {
    let (core, mut outcome) = (&engine.core, Ok(false));
    let (state, discoveries) = (core.embedder.state(), &core.stores[core.store_of(Tier::Discovery)]);
    if !matches!(state, State::Downloading { .. }) && discoveries.has_duty(Duty::Upkeep) {
        for user in discoveries.users_with(|agenda| agenda.has_unjudged) {
            outcome = combine(outcome, novelty::step(&engine, &user).await);
        }
    }
    if state == State::Ready && discoveries.has_duty(Duty::Model) {
        for user in core.stores[core.store_of(Tier::Session)].users_with(|agenda| agenda.last_turn.is_some())
        {
            outcome = combine(outcome, detect::step(&engine, &user).await);
        }
    }
    outcome
}
