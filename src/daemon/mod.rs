//! `memoryd serve`: takes the locks, opens the stores, and serves until it is told to stop.

mod alerts;
mod allocator;
mod background;
pub mod key;
mod listeners;
mod metrics;
mod reload;
mod schedule;
mod sources;
mod supervisor;

use std::convert::Infallible;
use std::io::Write;
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use memoryd_embed::Reranker;
use memoryd_engine::{Clock, Engine, READS_IN_PLACE, Setup, Ticker};
use memoryd_loopback::Listener;
use memoryd_protocol::limits;
use memoryd_server::Server;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use sd_notify::NotifyState;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

pub use self::alerts::free_mb;
use self::background::StartupPipe;
use self::listeners::Listeners;
use self::reload::Reloader;
use crate::cli::Serve;
use crate::global_flags::GlobalFlags;
use crate::lock::Lock;
use crate::placement::Placement;
use crate::settings::{Settings, check_store_is_reachable};

/// The most requests that may read the store at once. Further requests wait.
const BLOCKING_THREADS: usize = 2 * READS_IN_PLACE;
/// File descriptors that are reserved for the store, the model and refused connections.
const RESERVED_FILES: u64 = 512;
const SOURCES_STOP_TIMEOUT: Duration = Duration::from_secs(5);

pub fn serve(flags: &GlobalFlags, serve: Serve) -> Result<()> {
    if serve.daemonize {
        return background::detach(&Settings::load(flags)?);
    }
    allocator::tune();
    let passed_socket = supervisor::take_listener()?;
    let is_service = passed_socket.is_some() || serve.log_file;
    let mut startup_pipe =
        if serve.detached { StartupPipe::on_standard_output()? } else { StartupPipe::NONE };
    let logs_to_file = serve.detached || serve.log_file;
    let mut start = || {
        let settings = Settings::load(flags)?;
        match logs_to_file {
            true => log_to(background::open_log(&settings.log)?),
            false => log_to(std::io::stderr()),
        }
        if is_service {
            supervisor::replace_background_daemon(&settings);
        }
        let passed_socket = passed_socket.as_ref().map(UnixListener::try_clone).transpose()?;
        run(&settings, flags, passed_socket, &mut startup_pipe)
    };
    start().inspect_err(|error| {
        if logs_to_file {
            tracing::error!("{}", crate::output::escape_controls(&format!("{error:#}")));
        }
        startup_pipe.report(Err(error));
        if is_service {
            supervisor::report_failed_start(error, passed_socket).ok();
        }
    })
}

fn log_to(log: impl Write + Send + 'static) {
    tracing_subscriber::fmt()
        .with_writer(Mutex::new(log))
        .with_target(false)
        .log_internal_errors(false)
        .init();
    // A panic's message can quote the text that was being handled.
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!(at = panic.location().map(ToString::to_string), "panic")
    }));
}

fn run(
    settings: &Settings,
    flags: &GlobalFlags,
    passed_socket: Option<UnixListener>,
    startup_pipe: &mut StartupPipe,
) -> Result<()> {
    let reload_requested = Arc::new(Notify::new());
    let shutdown = on_signals(Arc::clone(&reload_requested))?;
    let max_connections = raise_open_file_limit();

    check_store_is_reachable(&settings.folders)?;
    let store_lock = (settings.is_persistent() || settings.data.exists())
        .then(|| settings.lock_data())
        .transpose()?
        .map(Arc::new);
    let watcher = reload::watch_settings(&reload_requested);

    let runtime = tokio::runtime::Builder::new_multi_thread()
        .max_blocking_threads(BLOCKING_THREADS)
        .enable_all()
        .build()?;
    // This future runs on the main thread, so opening the stores and writing backups do not block a worker.
    let served = runtime.block_on(async {
        let mut listeners = Listeners::bind(&settings.sockets, store_lock.is_some(), passed_socket).await?;
        let engine = open_engine(settings)?;
        let metrics = start_metrics(settings, &engine).await?;
        // A full disk must not keep the daemon from serving reads and deletes.
        let write_pid =
            || background::PidFile::write(&settings.pid_file).inspect_err(|it| tracing::warn!("{it:#}"));
        let _pid_file = startup_pipe.is_waiting().then(write_pid);
        let (schedule, schedules) = watch::channel(settings.schedule.clone());
        let (alerting, alertings) = watch::channel(settings.alerting.clone());
        let alerts = AbortOnDropHandle::new(tokio::spawn(alerts::run(
            engine.clone(),
            settings.data.clone(),
            alertings,
        )));
        let (sources, source_lists) = watch::channel(settings.sources.clone());
        let syncing = tokio::spawn(sources::run(engine.clone(), source_lists, shutdown.clone()));
        let reloader = Reloader {
            engine: engine.clone(),
            flags: flags.clone(),
            at_start: settings.resolved.clone(),
            schedule,
            sources,
            alerting,
        };
        let server = Server::new(engine.clone(), shutdown.clone(), max_connections);
        listeners.refresh(&server).await;
        settings.sockets.clear_start_error();
        tokio::spawn(supervisor::feed_watchdog());
        tracing::info!(socket = %settings.sockets.chosen.display(), "listening");
        supervisor::notify(NotifyState::Ready);
        startup_pipe.report(Ok(()));

        let store = store_lock.clone().map(|lock| (lock, settings.store_lock()));
        let listening = keep_listening(engine.ticker().clone(), listeners, Arc::clone(&server), store, shutdown.clone());
        let listeners = tokio::select! {
            listeners = engine.ticker().run(listening) => listeners.ok(),
            _ = async { tokio::join!(reloader.run(reload_requested, watcher), schedule::run(engine.clone(), schedules)) } => None,
        };
        shutdown.cancel();
        supervisor::notify(NotifyState::Stopping);
        drop((alerts, metrics, listeners));
        server.drain().await;
        // A folder on a disk that does not answer must not keep the daemon from stopping.
        tokio::time::timeout(SOURCES_STOP_TIMEOUT, syncing).await.ok();
        engine.stop().await;
        tracing::info!("stopped");
        Ok(())
    });
    runtime.shutdown_timeout(Duration::from_secs(5));
    // Threads may still be writing, so only the end of the process releases the store.
    std::mem::forget(store_lock);
    served
}

async fn start_metrics(
    settings: &Settings,
    engine: &Engine,
) -> Result<Option<AbortOnDropHandle<Infallible>>> {
    let Some(address) = settings.metrics_address else { return Ok(None) };
    let engine = engine.clone();
    let mut listener =
        Listener::bind(address).await.with_context(|| format!("`metrics.listen`: {address}"))?;
    if settings.shares_metrics {
        listener.admit_other_users();
    }
    tracing::info!("serving http://{}/metrics", listener.address);
    let serving = listener.serve(move |request| metrics::answer(engine.clone(), request));
    Ok(Some(AbortOnDropHandle::new(tokio::spawn(serving))))
}

fn on_signals(reload_requested: Arc<Notify>) -> Result<CancellationToken> {
    let shutdown = CancellationToken::new();
    let mut signals = signal_hook::iterator::Signals::new([SIGTERM, SIGINT, SIGHUP])?;
    let trigger = shutdown.clone();
    let act = move |signal| if signal == SIGHUP { reload_requested.notify_one() } else { trigger.cancel() };
    std::thread::spawn(move || signals.forever().for_each(act));
    Ok(shutdown)
}

/// Keeps the sockets reachable until `shutdown`, or until the store is deleted, since later writes would be lost.
async fn keep_listening(
    ticker: Ticker,
    mut listeners: Listeners,
    server: Arc<Server>,
    store_lock: Option<(Arc<Lock>, PathBuf)>,
    shutdown: CancellationToken,
) -> Listeners {
    while shutdown.run_until_cancelled(ticker.tick()).await.is_some() {
        if let Some((_, path)) = store_lock.as_ref().filter(|(lock, path)| !lock.is_at(path)) {
            tracing::error!(folder = %path.parent().unwrap_or(path).display(), "the store has been removed or moved");
            break;
        }
        listeners.refresh(&server).await;
    }
    listeners
}

/// Raises the limit on open files, which is usually too low. Returns how many connections it allows.
fn raise_open_file_limit() -> usize {
    let (limit, needed) = (getrlimit(Resource::Nofile), limits::CONNECTIONS as u64 + RESERVED_FILES);
    if limit.current.is_some_and(|current| current < needed) {
        let current = limit.maximum.unwrap_or(needed).min(needed);
        setrlimit(Resource::Nofile, Rlimit { current: Some(current), ..limit }).ok();
    }
    let files = getrlimit(Resource::Nofile).current.unwrap_or(needed).min(needed);
    // Connections must never take the last files, or the store and `stop` would have none.
    let connections = files.saturating_sub(RESERVED_FILES).max(files / 8);
    if files < needed {
        tracing::warn!(needed, connections, "the limit on open files allows fewer connections than usual");
    }
    connections as usize
}

fn open_engine(settings: &Settings) -> Result<Engine> {
    let (keys, key_home) = key::load_or_create(settings)?;
    let stores = Placement::read(settings)?.open_stores(settings, &keys)?;
    Ok(Engine::open(Setup {
        stores,
        keys,
        key_home,
        embedder: settings.embedding.clone().start().context("the embedding model")?,
        reranker: Reranker::new(settings.reranker.clone()),
        clock: std::env::var_os("MEMORYD_TEST_CLOCK").map_or(Clock::System, |file| Clock::File(file.into())),
        config: settings.engine.clone(),
        release_memory: allocator::release,
    })?)
}
