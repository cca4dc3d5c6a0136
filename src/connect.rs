//! Reaches the daemon, and starts it if none is running.

use std::fs::{self, OpenOptions};
use std::io::ErrorKind;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use memoryd_client::{Client, Error};
use memoryd_protocol::{Hello, Info};

use crate::lock::Lock;
use crate::settings::{Settings, create_parent};

/// How long a daemon may take to start, to answer `hello`, or to stop.
pub const PATIENCE: Duration = Duration::from_secs(60);
pub const POLL: Duration = Duration::from_millis(10);

/// `None` if no daemon is listening.
pub async fn to_running(settings: &Settings) -> Result<Option<Client>> {
    let hello =
        Hello { user: Some(settings.user.clone()), agent: Some("memoryd-cli".into()), ..Hello::default() };
    let socket = || format!("socket {}", settings.socket.display());
    let connected = tokio::time::timeout(PATIENCE, Client::connect(&settings.socket, hello)).await;
    match connected.ok().with_context(|| format!("{} does not answer", socket()))? {
        Ok(client) => Ok(Some(client)),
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
        Err(error) => Err(error).with_context(socket),
    }
}

pub async fn or_start(settings: &Settings) -> Result<Client> {
    let deadline = Instant::now() + PATIENCE;
    let mut started: Option<(Child, Lock)> = None;
    loop {
        if let Some(client) = to_running(settings).await? {
            return check_backend(settings, client).await;
        }
        // A daemon that holds this lock and does not answer is starting or stopping, so it is waited for.
        let is_vacant = || Lock::holder(&settings.socket_lock()).is_none();
        match &mut started {
            Some((daemon, _)) => {
                if daemon.try_wait()?.is_some() && is_vacant() {
                    bail!("the daemon did not start: {}", last_words(settings));
                }
            }
            None => {
                settings.prepare_socket_folder()?;
                if let Ok(turn) = Lock::try_take(&settings.start_lock())?
                    && is_vacant()
                {
                    started = Some((spawn(settings)?, turn));
                }
            }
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
        for running in client.info(&Info {}).await?.tiers {
            let wanted = settings.backends.iter().find(|(_, tiers)| tiers.contains(&running.tier));
            ensure!(
                wanted.is_some_and(|(choice, _)| choice.name() == running.backend),
                "the running daemon uses the {} backend; run `memoryd stop` first to use another",
                running.backend,
            );
        }
    }
    Ok(client)
}

fn spawn(settings: &Settings) -> Result<Child> {
    create_parent(&settings.log)?;
    let log = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&settings.log);
    let log = log.with_context(|| format!("cannot write {}", settings.log.display()))?;
    let mut daemon = Command::new(std::env::current_exe()?);
    daemon.arg("serve").env("MEMORYD_SOCKET", &settings.socket);
    daemon.envs(settings.asked_backend.iter().map(|backend| ("MEMORYD_BACKEND", backend)));
    // It leaves this folder, so that it does not keep a disk busy.
    for name in ["MEMORYD_HOME", "HF_HOME", "HF_HUB_CACHE"] {
        daemon.envs(std::env::var_os(name).and_then(|path| Some((name, std::path::absolute(path).ok()?))));
    }
    // In a group of its own, it outlives a Ctrl-C meant for this command.
    daemon.current_dir("/").process_group(0).stdin(Stdio::null()).stdout(Stdio::null()).stderr(log);
    daemon.spawn().context("cannot start the daemon")
}

fn last_words(settings: &Settings) -> String {
    let log = fs::read_to_string(&settings.log).unwrap_or_default();
    let reason = log.lines().rev().find_map(|line| line.strip_prefix("memoryd: "));
    reason.map_or_else(|| format!("see {}", settings.log.display()), str::to_owned)
}
