//! The state and the limits that all connections share.

use std::sync::Arc;

use memoryd_engine::Engine;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::limits::{BUDGET_BYTES, MAX_TRANSFERS};
use crate::reply_queue::ReplyBudget;

pub struct Shared {
    pub engine: Engine,
    pub shutdown: CancellationToken,
    pub request_budget: Arc<Semaphore>,
    pub reply_budget: Arc<ReplyBudget>,
    pub transfers: Arc<Semaphore>,
}

impl Shared {
    pub fn new(engine: Engine, shutdown: CancellationToken) -> Self {
        Self {
            engine,
            shutdown,
            request_budget: Arc::new(Semaphore::new(BUDGET_BYTES)),
            reply_budget: Arc::new(ReplyBudget::new()),
            transfers: Arc::new(Semaphore::new(MAX_TRANSFERS)),
        }
    }
}
