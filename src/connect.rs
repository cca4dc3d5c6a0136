//! Connects to the daemon, and starts it if none is running.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use memoryd_client::{Client, Error, token};
use memoryd_protocol::{Code, Hello, Info, Name};

use crate::lock::Lock;
use crate::service::Manager;
use crate::settings::{self, Settings};
use crate::{files, output};

/// How long a daemon may take to start, to answer `hello`, or to stop.
pub const DAEMON_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a running daemon may take to bind a socket that was removed.
const REBIND_TIMEOUT: Duration = Duration::from_secs(5);
pub const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// The error when a daemon is running or a program is listening, but `hello` gets no reply.
#[derive(Debug)]
pub struct NoResponse(String);

impl std::fmt::Display for NoResponse {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// How a command introduces itself to the daemon.
#[derive(Clone)]
pub struct Role {
    agent: Name,
    /// Without a token, the command may authenticate with the master key. Creating the first token needs this.
    may_use_master_key: bool,
    /// The command needs only the operations that a daemon still accepts at its connection limit.
    may_use_reserve: bool,
    hello_timeout: Duration,
}

impl Role {
    pub fn agent(name: impl Into<Name>) -> Self {
        Self {
            agent: name.into(),
            may_use_master_key: false,
            may_use_reserve: false,
            hello_timeout: DAEMON_TIMEOUT,
        }
    }

    pub fn command() -> Self {
        Self::agent("memoryd-cli")
    }

    pub fn owner() -> Self {
        Self { may_use_master_key: true, ..Self::command() }
    }

    pub fn with_reserve(self) -> Self {
        Self { may_use_reserve: true, ..self }
    }

    /// Shortens the timeout, for a command that has a fallback if the daemon hangs.
    pub fn with_short_timeout(self) -> Self {
        Self { hello_timeout: 2 * REBIND_TIMEOUT, ..self }
    }

    pub fn hello(&self, settings: &Settings) -> Hello {
        let (user, agent) = (Some(settings.user.clone()), Some(self.agent.clone()));
        Hello { user, agent, token: token().map(Into::into), ..Hello::default() }
    }
}

/// Returns `None` if no daemon is listening on `socket`.
async fn handshake(settings: &Settings, role: &Role, socket: &Path) -> Result<Option<Client>> {
    let mut hello = role.hello(settings);
    loop {
        let connected =
            tokio::time::timeout(role.hello_timeout, Client::connect(socket, hello.clone())).await;
        match connected
            .ok()
            .with_context(|| NoResponse(format!("socket {} does not answer", socket.display())))?
        {
            Ok(client) => return Ok(Some(client)),
            Err(error) if error.is_daemon_absent() => return Ok(None),
            Err(Error::Refused(error)) => match error.code {
                Code::Unauthorized if role.may_use_master_key && hello.token.is_none() => {
                    let keys = settings
                        .key
                        .read()
                        .context("this needs an admin token in MEMORYD_TOKEN, or the key")?;
                    hello.token = Some(keys.current().owner_token().into());
                }
                Code::Unavailable if role.may_use_reserve && hello.reserved.is_none() => {
                    hello.reserved = Some(true)
                }
                _ => return Err(error.into()),
            },
            Err(error) => return Err(error).with_context(|| format!("socket {}", socket.display())),
        }
    }
}

/// Tries the chosen socket, and then any other that the store's daemon serves.
async fn try_sockets(settings: &Settings, role: &Role) -> Result<Option<Client>> {
    let sockets = &settings.sockets;
    let (mut answered, mut client) = (&*sockets.chosen, handshake(settings, role, &sockets.chosen).await?);
    if client.is_none()
        && let Some(other) = settings.other_socket_of_daemon()
    {
        (answered, client) = (other, handshake(settings, role, other).await?);
    }
    let Some(client) = client else { return Ok(None) };
    // The clients and the viewer connect to these paths by themselves.
    if answered != sockets.chosen {
        settings::link(&sockets.chosen, answered).ok();
    }
    if answered == sockets.standard {
        sockets.link_aliases();
    }
    if let Some(notice) = client.outdated_daemon() {
        output::note(&notice);
    }
    Ok(Some(client))
}

/// Returns `None` if no daemon is running.
pub async fn to_running(settings: &Settings, role: Role) -> Result<Option<Client>> {
    let deadline = Instant::now() + REBIND_TIMEOUT;
    loop {
        if let Some(client) = try_sockets(settings, &role).await? {
            return Ok(Some(client));
        }
        let Some(daemon) = settings.running_daemon() else { return Ok(None) };
        let socket = settings.sockets.chosen.display();
        if Instant::now() >= deadline {
            bail!(NoResponse(format!("{daemon} is running, and does not answer on {socket}")));
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

pub async fn or_start(settings: &Settings, role: Role) -> Result<Client> {
    let (sockets, deadline) = (&settings.sockets, Instant::now() + DAEMON_TIMEOUT);
    let mut started = None::<Result<()>>;
    loop {
        if let Some(client) = try_sockets(settings, &role).await? {
            return check_backend(settings, client).await;
        }
        // A daemon that runs and does not answer is starting, stopping or binding its socket again.
        if settings.running_daemon().is_none() {
            sockets.prepare_standard_folder()?;
            match started {
                // If the start had only lost a race to another daemon, that one would be running.
                Some(Err(error)) => return Err(start_error(settings).unwrap_or(error)),
                // launchd reports success before the daemon has started.
                Some(Ok(())) => start_error(settings).map_or(Ok(()), Err)?,
                None => {
                    if let Ok(_starting) = Lock::try_take(&sockets.start_lock())?
                        && settings.running_daemon().is_none()
                    {
                        started = Some(start(settings));
                        continue;
                    }
                }
            }
        }
        let (socket, log) = (sockets.chosen.display(), settings.log.display());
        ensure!(Instant::now() < deadline, "no daemon answers on {socket}; see {log}");
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

/// Returns why the service's daemon could not start, if it has recorded a reason.
pub fn start_error(settings: &Settings) -> Option<anyhow::Error> {
    let reason = std::fs::read_to_string(settings.sockets.start_error_file()).ok();
    reason.filter(|reason| !reason.is_empty()).map(|reason| anyhow!("the daemon did not start: {reason}"))
}

/// Fails if the running daemon uses another backend than the requested one, where writes would go by mistake.
async fn check_backend(settings: &Settings, client: Client) -> Result<Client> {
    if settings.backend_override.is_some() {
        let tiers = match client.info(&Info {}).await {
            // Such a token cannot write for this user either.
            Err(Error::Refused(error)) if error.code == Code::Unauthorized => Vec::new(),
            info => info?.tiers,
        };
        for running in tiers {
            let wanted = settings.backends.iter().find(|(_, tiers)| tiers.contains(&running.tier));
            let used = running.url.as_ref().unwrap_or(&running.backend);
            ensure!(
                wanted.is_some_and(|(spec, _)| spec.to_string() == *used),
                "the running daemon uses the {used} backend; run `memoryd stop` first to use another",
            );
        }
    }
    Ok(client)
}

/// Starts the daemon, through the service manager if a service is installed. Between logins the manager may not
/// be running, and the daemon is then started directly.
fn start(settings: &Settings) -> Result<()> {
    settings.sockets.clear_start_error();
    if let Some(manager) = Manager::for_store(settings).filter(|manager| manager.is_running()) {
        let advice =
            "memoryd is installed as a service, which did not start; `memoryd service uninstall` removes it";
        return manager.start().context(advice);
    }
    let mut daemon = Command::new(files::binary()?);
    daemon.args(["serve", "--daemonize"]).envs(settings.as_variables()).stdin(Stdio::null());
    let output = daemon.output().context("cannot start the daemon")?;
    if !output.status.success() {
        let reason = String::from_utf8_lossy(&output.stderr);
        bail!("the daemon did not start: {}", reason.trim().trim_start_matches("memoryd: "));
    }
    Ok(())
}
