//! Helpers for the backends on a server: blocking calls into an async driver, timeouts, and reconnection.

use std::pin::Pin;
use std::time::Duration;

use memoryd_store::{Batch, Error, Outcome, Result};
use parking_lot::Mutex;
use tokio::runtime::Runtime;

use crate::server_url::ServerUrl;

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// The timeout of a call that transfers little data. A commit gets more time according to its size.
pub const CALL_TIMEOUT: Duration = Duration::from_secs(5);
const TIME_PER_MB: Duration = Duration::from_secs(1);
const TIME_PER_RECORD: Duration = Duration::from_millis(2);
/// The timeout for setup, trimming and reclaiming, which no request waits for.
pub const MAINTENANCE_TIMEOUT: Duration = Duration::from_secs(120);

pub enum Failure {
    /// The server refused the request or never received it, so nothing has changed.
    Refused(String),
    /// The connection failed. The request may or may not have been carried out.
    Broken(String),
    /// The request timed out. It may or may not have been carried out.
    TimedOut,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Refused(error.to_string())
    }
}

pub type RemoteResult<T> = Result<T, Failure>;
type Connecting<C> = Pin<Box<dyn Future<Output = RemoteResult<C>>>>;

/// Formats an error with its causes, because drivers often put the reason in a cause.
pub fn with_causes(error: &dyn std::error::Error) -> String {
    let chain = std::iter::successors(error.source(), |error| error.source()).map(ToString::to_string);
    chain.fold(
        error.to_string(),
        |all, cause| if all.contains(&cause) { all } else { format!("{all}: {cause}") },
    )
}

pub fn commit_timeout(batch: &Batch) -> Duration {
    CALL_TIMEOUT
        + TIME_PER_MB * (batch.value_bytes() >> 20) as u32
        + TIME_PER_RECORD * batch.records.len() as u32
}

/// A connection to a server, made again when it breaks. `C` is the driver's client or pool.
pub struct Remote<C> {
    /// The server's URL, without its password.
    pub url: String,
    /// A random id that distinguishes this process's leases from those of other daemons.
    pub holder: String,
    connect: Box<dyn Fn() -> Connecting<C> + Send + Sync>,
    /// The whole client is dropped when one connection breaks, because its others are probably dead too.
    client: Mutex<Option<C>>,
    /// A separate runtime lets a call come from any thread, and never wait for the daemon's workers.
    runtime: Option<Runtime>,
}

impl<C: Clone> Remote<C> {
    pub fn new<F>(address: &ServerUrl, connect: impl Fn() -> F + Send + Sync + 'static) -> Result<Self>
    where
        F: Future<Output = RemoteResult<C>> + 'static,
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
    pub fn wait<T>(&self, time: Duration, work: impl Future<Output = RemoteResult<T>>) -> RemoteResult<T> {
        let _runtime_guard = self.runtime.as_ref().map(Runtime::enter);
        // Inside one of the daemon's tasks, tokio's budget would otherwise make the driver yield, although no
        // other task can run on this blocked thread.
        let work = tokio::task::unconstrained(tokio::time::timeout(time, work));
        futures_executor::block_on(work).unwrap_or(Err(Failure::TimedOut))
    }

    pub fn attempt<T>(
        &self,
        time: Duration,
        work: impl AsyncFnOnce(C) -> RemoteResult<T>,
    ) -> RemoteResult<T> {
        let known = self.client.lock().clone();
        let client = match known.map_or_else(|| self.wait(CONNECT_TIMEOUT, (self.connect)()), Ok) {
            Ok(client) => self.client.lock().get_or_insert(client).clone(),
            Err(failure) => return Err(Failure::Refused(failure.reason())),
        };
        let outcome = self.wait(time, work(client));
        if let Err(Failure::Broken(_) | Failure::TimedOut) = outcome {
            self.disconnect();
        }
        outcome
    }

    pub fn unavailable(&self, failure: Failure) -> Error {
        Error::Unavailable(format!("{}: {}", self.url, failure.reason()))
    }

    /// Runs `work`, and retries it once if the connection broke. `work` must be idempotent.
    pub fn call<T>(&self, time: Duration, work: impl AsyncFn(C) -> RemoteResult<T>) -> Result<T> {
        let outcome = match self.attempt(time, &work) {
            // The server may simply have restarted since the connection was made.
            Err(Failure::Broken(_)) => self.attempt(time, &work),
            outcome => outcome,
        };
        outcome.map_err(|failure| self.unavailable(failure))
    }

    /// `work` returns whether the head was the expected one.
    pub fn commit(&self, time: Duration, work: impl AsyncFnOnce(C) -> RemoteResult<bool>) -> Result<Outcome> {
        match self.attempt(time, work) {
            Ok(true) => Ok(Outcome::Committed),
            Ok(false) => Ok(Outcome::Conflict),
            Err(refused @ Failure::Refused(_)) => Err(self.unavailable(refused)),
            Err(failure) => {
                tracing::warn!(error = %self.unavailable(failure), "the server did not answer a commit, so its result is unknown");
                Ok(Outcome::Unknown)
            }
        }
    }
}

#[cfg(any(feature = "postgres", feature = "redis"))]
impl<C: Clone> Remote<C> {
    /// `work` returns the encoded head that the commit follows, or `None` after a conflict.
    pub fn commit_guarded(
        &self,
        time: Duration,
        work: impl AsyncFnOnce(C) -> RemoteResult<Option<Vec<u8>>>,
    ) -> Result<memoryd_store::GuardedOutcome> {
        use memoryd_store::GuardedOutcome::{CommittedAfter, Conflict, Unknown};

        let mut before = None;
        let outcome = self.commit(time, async |client| {
            before = work(client).await?;
            Ok(before.is_some())
        })?;
        Ok(match before {
            Some(head) => crate::encoding::decode(&head).map_or(Unknown, CommittedAfter),
            None if outcome == Outcome::Conflict => Conflict,
            None => Unknown,
        })
    }
}

impl<C> Remote<C> {
    pub fn disconnect(&self) {
        let _runtime_guard = self.runtime.as_ref().map(Runtime::enter);
        self.client.lock().take();
    }
}

impl Failure {
    fn reason(self) -> String {
        match self {
            Self::Refused(reason) | Self::Broken(reason) => reason,
            Self::TimedOut => "the server did not answer in time".into(),
        }
    }
}

impl<C> Drop for Remote<C> {
    fn drop(&mut self) {
        self.disconnect();
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
