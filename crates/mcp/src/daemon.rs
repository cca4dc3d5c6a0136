//! The connection to the daemon, which reconnects whenever it is lost.

use std::pin::Pin;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, Result};
use memoryd_client::protocol::{Code, Name, Operation, limits};
use memoryd_client::{Client, Error};
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};

/// Connects to the daemon, and starts it if necessary. The argument is the host's name.
pub type Connect =
    Box<dyn Fn(Option<Name>) -> Pin<Box<dyn Future<Output = Result<Client>> + Send>> + Send + Sync>;

/// Hosts commonly give a tool a minute.
const CALL_TIMEOUT: Duration = Duration::from_secs(50);
const RETRIES: u32 = 40;
const RETRY_DELAY: Duration = Duration::from_millis(50);

/// Returns a new request key, which makes a retried write apply only once.
pub fn request_key() -> Option<Name> {
    Some(format!("{:032x}", rand::random::<u128>()).into())
}

pub fn code_of(error: &anyhow::Error) -> Option<Code> {
    match error.downcast_ref() {
        Some(Error::Refused(refusal)) => Some(refusal.code),
        _ => None,
    }
}

pub struct Daemon {
    connect: Connect,
    host: OnceLock<Name>,
    client: Mutex<Option<Client>>,
}

impl Daemon {
    pub fn new(connect: Connect) -> Self {
        Self { connect, host: OnceLock::new(), client: Mutex::default() }
    }

    /// The daemon records this name as the `agent` of what the host writes.
    pub fn set_host_name(&self, name: &str) {
        let name = name[..name.floor_char_boundary(limits::NAME_BYTES)].trim();
        if !name.is_empty() {
            self.host.get_or_init(|| name.into());
        }
    }

    async fn client(&self) -> Result<Client> {
        let mut held = self.client.lock().await;
        match &*held {
            Some(client) => Ok(client.clone()),
            None => Ok(held.insert((self.connect)(self.host.get().cloned()).await?).clone()),
        }
    }

    async fn with_retries<T, F>(&self, work: impl Fn(Client) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let is_temporary = |error: &anyhow::Error| {
            matches!(error.downcast_ref(), Some(Error::Disconnected))
                || code_of(error) == Some(Code::Unavailable)
        };
        for _ in 0..RETRIES {
            match work(self.client().await?).await {
                Err(error) if is_temporary(&error) => {}
                outcome => return outcome,
            }
            *self.client.lock().await = None;
            sleep(RETRY_DELAY).await;
        }
        work(self.client().await?).await
    }

    /// Runs `work` again if the daemon restarts meanwhile, so a write must have a [`request_key`].
    pub async fn run<T, F>(&self, work: impl Fn(Client) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        timeout(CALL_TIMEOUT, self.with_retries(work))
            .await
            .ok()
            .context("the daemon did not answer in time")?
    }

    pub async fn call<O: Operation>(&self, arguments: &O) -> Result<O::Reply> {
        self.run(|client| async move { Ok(client.call(arguments).await?) }).await
    }
}
