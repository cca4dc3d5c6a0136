//! Reaches the daemon, and starts it if none is running.

use std::io::ErrorKind;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use memoryd_client::{Client, Error};
use memoryd_protocol::{Code, Hello, Info};

use crate::lock::Lock;
use crate::output;
use crate::service::Manager;
use crate::settings::Settings;

/// How long a daemon may take to start, to answer `hello`, or to stop.
pub const PATIENCE: Duration = Duration::from_secs(60);
pub const POLL: Duration = Duration::from_millis(10);

/// Who a command says that it is.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// Whoever `MEMORYD_TOKEN` stands for.
    Bearer,
    /// The same, or with no token the holder of the master key, who must be able to make the first.
    Owner,
    /// A bearer, on behalf of an MCP host.
    Mcp,
    /// A bearer, on behalf of a browser.
    Viewer,
}

pub fn token() -> Option<String> {
    std::env::var("MEMORYD_TOKEN").ok().map(|it| it.trim().to_owned()).filter(|it| !it.is_empty())
}

pub fn hello(settings: &Settings, role: Role, token: Option<String>) -> Hello {
    let agent = match role {
        Role::Bearer | Role::Owner => "memoryd-cli",
        Role::Mcp => "memoryd-mcp",
        Role::Viewer => "memoryd-ui",
    };
    let (user, agent) = (Some(settings.user.clone()), Some(agent.into()));
    Hello { user, agent, token: token.map(Into::into), ..Hello::default() }
}

async fn greet(settings: &Settings, role: Role, token: Option<String>) -> Result<Result<Client, Error>> {
    let hello = hello(settings, role, token);
    let connected = tokio::time::timeout(PATIENCE, Client::connect(&settings.socket, hello)).await;
    connected.ok().with_context(|| format!("socket {} does not answer", settings.socket.display()))
}

/// `None` if no daemon is listening.
pub async fn to_running(settings: &Settings, role: Role) -> Result<Option<Client>> {
    let may_show_key = role == Role::Owner && token().is_none();
    let mut connected = greet(settings, role, token()).await?;
    if may_show_key && matches!(&connected, Err(Error::Refused(error)) if error.code == Code::Unauthorized) {
        let keys = settings.key.read().context("this takes an admin token in MEMORYD_TOKEN, or the key")?;
        connected = greet(settings, role, Some(keys.current().owner_token())).await?;
    }
    match connected {
        Ok(client) => {
            client.outdated_daemon().inspect(|notice| output::note(notice));
            Ok(Some(client))
        }
        Err(Error::Connect(error))
            if matches!(
                error.kind(),
                ErrorKind::NotFound | ErrorKind::ConnectionRefused | ErrorKind::WouldBlock
            ) =>
        {
            Ok(None)
        }
        // It is on its way down.
        Err(Error::Disconnected) => Ok(None),
        Err(Error::Refused(error)) => Err(error.into()),
        Err(error) => Err(error).with_context(|| format!("socket {}", settings.socket.display())),
    }
}

pub async fn or_start(settings: &Settings, role: Role) -> Result<Client> {
    let (deadline, mut started) = (Instant::now() + PATIENCE, None::<Result<()>>);
    loop {
        if let Some(client) = to_running(settings, role).await? {
            return check_backend(settings, client).await;
        }
        // A daemon that holds this lock and does not answer is starting or stopping, so it is waited for.
        let is_vacant = || Lock::holder(&settings.socket_lock()).is_none();
        settings.prepare_socket_folder()?;
        match started.take_if(|started| started.is_err() && is_vacant()) {
            // Had it only lost a race to another daemon, the lock would be held.
            Some(failed) => failed?,
            None if started.is_none()
                && let Ok(_turn) = Lock::try_take(&settings.start_lock())?
                && is_vacant() =>
            {
                started = Some(start(settings));
                continue;
            }
            None => {}
        }
        ensure!(
            Instant::now() < deadline,
            "no daemon answers on {}; see {}",
            settings.socket.display(),
            settings.log.display()
        );
        tokio::time::sleep(POLL).await;
    }
}

/// A write meant for one backend must not land in another, because a daemon was running already.
async fn check_backend(settings: &Settings, client: Client) -> Result<Client> {
    if settings.asked_backend.is_some() {
        let tiers = match client.info(&Info {}).await {
            // Such a token cannot write for this user either.
            Err(Error::Refused(error)) if error.code == Code::Unauthorized => Vec::new(),
            info => info?.tiers,
        };
        for running in tiers {
            let wanted = settings.backends.iter().find(|(_, tiers)| tiers.contains(&running.tier));
            let used = running.url.as_ref().unwrap_or(&running.backend);
            ensure!(
                wanted.is_some_and(|(choice, _)| choice.to_string() == *used),
                "the running daemon uses the {used} backend; run `memoryd stop` first to use another",
            );
        }
    }
    Ok(client)
}

/// Where a service is installed, only its manager starts a daemon.
fn start(settings: &Settings) -> Result<()> {
    if let Some(manager) = Manager::in_charge() {
        let advice =
            "memoryd is installed as a service, which did not start; `memoryd service uninstall` removes it";
        return manager.start().context(advice);
    }
    let mut daemon = Command::new(std::env::current_exe()?);
    daemon.args(["serve", "--daemonize"]).env("MEMORYD_SOCKET", &settings.socket).stdin(Stdio::null());
    daemon.envs(settings.asked_backend.iter().map(|backend| ("MEMORYD_BACKEND", backend)));
    let output = daemon.output().context("cannot start the daemon")?;
    if !output.status.success() {
        let reason = String::from_utf8_lossy(&output.stderr);
        bail!("the daemon did not start: {}", reason.trim().trim_start_matches("memoryd: "));
    }
    Ok(())
}
