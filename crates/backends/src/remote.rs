//! What the backends on a server share: blocking calls into an async driver, time limits, and reconnecting.

use std::pin::Pin;
use std::time::Duration;

use memoryd_store::{Batch, Error, Outcome, Result};
use parking_lot::Mutex;
use tokio::runtime::Runtime;

use crate::address::Address;

pub const CONNECT_TIME: Duration = Duration::from_secs(3);
/// For a call that moves little. A commit gets more for its size.
pub const CALL_TIME: Duration = Duration::from_secs(5);
const TIME_PER_MB: Duration = Duration::from_secs(1);
const TIME_PER_RECORD: Duration = Duration::from_millis(2);
/// For setting up, trimming and reclaiming, which no request waits for.
pub const UPKEEP_TIME: Duration = Duration::from_secs(120);

pub enum Failure {
    /// The server said no, or was never asked, so nothing has changed.
    Refused(String),
    /// The request may or may not have been carried out.
    Broken(String),
    Late,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Refused(error.to_string())
    }
}

pub type Attempt<T> = Result<T, Failure>;
type Connecting<C> = Pin<Box<dyn Future<Output = Attempt<C>>>>;

/// An error with its causes, which drivers often keep the reason in.
pub fn explained(error: &dyn std::error::Error) -> String {
    let chain = std::iter::successors(error.source(), |error| error.source()).map(ToString::to_string);
    chain.fold(
        error.to_string(),
        |all, cause| if all.contains(&cause) { all } else { format!("{all}: {cause}") },
    )
}

pub fn commit_time(batch: &Batch) -> Duration {
    CALL_TIME
        + TIME_PER_MB * (batch.value_bytes() >> 20) as u32
        + TIME_PER_RECORD * batch.records.len() as u32
}

/// `C` is a driver's handle on its connections.
pub struct Remote<C> {
    /// Without its password.
    pub url: String,
    /// Tells this process's leases from the others'.
    pub holder: String,
    connect: Box<dyn Fn() -> Connecting<C> + Send + Sync>,
    /// Dropped whole when a connection breaks, since the others are then as likely to be dead.
    client: Mutex<Option<C>>,
    /// Its own, so that a call can come from any thread, and never waits for the daemon's workers.
    runtime: Option<Runtime>,
}

impl<C: Clone> Remote<C> {
    pub fn new<F>(address: &Address, connect: impl Fn() -> F + Send + Sync + 'static) -> Result<Self>
    where
        F: Future<Output = Attempt<C>> + 'static,
    {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        Ok(Self {
            url: address.to_string(),
            holder: format!("{:032x}", rand::random::<u128>()),
            connect: Box::new(move || Box::pin(connect())),
            client: Mutex::new(None),
            runtime: Some(runtime.map_err(|error| Error::Unavailable(error.to_string()))?),
        })
    }

    /// Runs a driver's future on this thread.
    pub fn wait<T>(&self, time: Duration, work: impl Future<Output = Attempt<T>>) -> Attempt<T> {
        let _inside = self.runtime.as_ref().map(Runtime::enter);
        // Within a task of the daemon's, tokio would otherwise make the driver yield, to nobody.
        let work = tokio::task::unconstrained(tokio::time::timeout(time, work));
        futures_executor::block_on(work).unwrap_or(Err(Failure::Late))
    }

    pub fn attempt<T>(&self, time: Duration, work: impl AsyncFnOnce(C) -> Attempt<T>) -> Attempt<T> {
        let known = self.client.lock().clone();
        let client = match known.map_or_else(|| self.wait(CONNECT_TIME, (self.connect)()), Ok) {
            Ok(client) => self.client.lock().get_or_insert(client).clone(),
            Err(failure) => return Err(Failure::Refused(failure.reason())),
        };
        let outcome = self.wait(time, work(client));
        if let Err(Failure::Broken(_) | Failure::Late) = outcome {
            self.disconnect();
        }
        outcome
    }

    pub fn unavailable(&self, failure: Failure) -> Error {
        Error::Unavailable(format!("{}: {}", self.url, failure.reason()))
    }

    /// For what does no harm when it is done twice.
    pub fn call<T>(&self, time: Duration, work: impl AsyncFn(C) -> Attempt<T>) -> Result<T> {
        let outcome = match self.attempt(time, &work) {
            // The connection may only have outlived a restart of the server.
            Err(Failure::Broken(_)) => self.attempt(time, &work),
            outcome => outcome,
        };
        outcome.map_err(|failure| self.unavailable(failure))
    }

    /// `work` says whether the head was the expected one.
    pub fn commit(&self, time: Duration, work: impl AsyncFnOnce(C) -> Attempt<bool>) -> Result<Outcome> {
        match self.attempt(time, work) {
            Ok(true) => Ok(Outcome::Committed),
            Ok(false) => Ok(Outcome::Conflict),
            Err(refused @ Failure::Refused(_)) => Err(self.unavailable(refused)),
            Err(failure) => {
                tracing::warn!(error = %self.unavailable(failure), "a commit got no answer");
                Ok(Outcome::Unknown)
            }
        }
    }
}

impl<C> Remote<C> {
    pub fn disconnect(&self) {
        let _inside = self.runtime.as_ref().map(Runtime::enter);
        self.client.lock().take();
    }
}

impl Failure {
    fn reason(self) -> String {
        match self {
            Self::Refused(reason) | Self::Broken(reason) => reason,
            Self::Late => "the server does not answer in time".into(),
        }
    }
}

impl<C> Drop for Remote<C> {
    fn drop(&mut self) {
        self.disconnect();
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
