//! `memoryd serve`: takes the locks, opens the stores, and serves until it is told to stop.

mod alerts;
mod allocator;
mod background;
pub mod key;
mod metrics;
mod reload;
mod schedule;
mod supervisor;

use std::convert::Infallible;
use std::io::Write;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use memoryd_embed::Reranker;
use memoryd_engine::{Clock, Engine, READS_IN_PLACE, Setup};
use memoryd_loopback::Listener;
use memoryd_protocol::limits;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use sd_notify::NotifyState;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

pub use self::alerts::free_mb;
use self::background::Starter;
use self::reload::Reloader;
use crate::cli::{Global, Serve};
use crate::lock::Lock;
use crate::placement::Placement;
use crate::settings::Settings;

/// Requests that may read the store at once. Further ones wait their turn.
const BLOCKING_THREADS: usize = 2 * READS_IN_PLACE;
/// For the store, the model, and refused connections.
const SPARE_FILES: u64 = 512;

pub fn serve(flags: &Global, Serve { daemonize, log_file }: Serve) -> Result<()> {
    allocator::tune();
    let settings = Settings::load(flags)?;
    if !daemonize && !log_file {
        log_to(std::io::stderr());
        return run(&settings, flags, &mut { Starter::NOBODY });
    }
    let log = background::open_log(&settings.log)?;
    let starter = if daemonize { background::detach(&settings)? } else { Some(Starter::NOBODY) };
    let Some(mut starter) = starter else { return Ok(()) };
    log_to(log);
    run(&settings, flags, &mut starter).inspect_err(|error| {
        tracing::error!("{}", crate::output::harmless(&format!("{error:#}")));
        starter.tell(Err(error));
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

fn run(settings: &Settings, flags: &Global, starter: &mut Starter) -> Result<()> {
    let (passed_socket, reload_asked) = (supervisor::take_listener()?, Arc::new(Notify::new()));
    let shutdown = on_signals(Arc::clone(&reload_asked))?;
    allow_all_connections();

    let store_lock =
        (settings.is_lasting() || settings.data.exists()).then(|| settings.lock_data()).transpose()?;
    settings.prepare_socket_folder()?;
    let socket_lock = Lock::try_take(&settings.socket_lock())?
        .map_err(|holder| anyhow!("{holder} is already serving {}", settings.socket.display()))?;
    let _watcher = reload::watch_file(&settings.file, Arc::clone(&reload_asked))
        .inspect_err(|error| tracing::warn!(%error, "the settings cannot be watched; SIGHUP reloads them"));

    let runtime = tokio::runtime::Builder::new_multi_thread()
        .max_blocking_threads(BLOCKING_THREADS)
        .enable_all()
        .build()?;
    // This future runs on the main thread, so opening the stores and writing backups hold up no worker.
    let served = runtime.block_on(async {
        let socket = supervisor::listen(passed_socket, &settings.socket).await?;
        let engine = open_engine(settings)?;
        let metrics = start_metrics(settings, &engine).await?;
        // A full disk must not keep the daemon from serving reads and deletes.
        let write_pid =
            || background::PidFile::write(&settings.pid_file).inspect_err(|it| tracing::warn!("{it:#}"));
        let _pid_file = starter.is_waiting().then(write_pid);
        let (schedule, schedules) = watch::channel(settings.schedule.clone());
        let (alerting, alertings) = watch::channel(settings.alerting.clone());
        let alerts = AbortOnDropHandle::new(tokio::spawn(alerts::run(
            engine.clone(),
            settings.data.clone(),
            alertings,
        )));
        let reloader = Reloader {
            engine: engine.clone(),
            flags: flags.clone(),
            at_start: settings.in_force.clone(),
            schedule,
            alerting,
        };
        let serving = tokio::spawn(memoryd_server::serve(socket, engine.clone(), shutdown.clone()));
        tokio::spawn(supervisor::feed_watchdog());
        tracing::info!(socket = %settings.socket.display(), "listening");
        supervisor::tell(NotifyState::Ready);
        starter.tell(Ok(()));

        let upkeep =
            async { tokio::join!(reloader.run(reload_asked), schedule::run(engine.clone(), schedules)) };
        shutdown.run_until_cancelled(upkeep).await;
        supervisor::tell(NotifyState::Stopping);
        drop((alerts, metrics));
        serving.await?;
        engine.stop().await;
        tracing::info!("stopped");
        Ok(())
    });
    runtime.shutdown_timeout(Duration::from_secs(5));
    // Whoever waits for the socket's lock must find the store free, so the process's end releases both.
    std::mem::forget((store_lock, socket_lock));
    served
}

async fn start_metrics(
    settings: &Settings,
    engine: &Engine,
) -> Result<Option<AbortOnDropHandle<Infallible>>> {
    let (Some(address), engine) = (settings.metrics_address, engine.clone()) else { return Ok(None) };
    let listener = Listener::bind(address).await.with_context(|| format!("`metrics.listen`: {address}"))?;
    tracing::info!("serving http://{}/metrics", listener.address);
    let serving = listener.serve(move |request| metrics::answer(engine.clone(), request));
    Ok(Some(AbortOnDropHandle::new(tokio::spawn(serving))))
}

fn on_signals(reload_asked: Arc<Notify>) -> Result<CancellationToken> {
    let (shutdown, mut signals) =
        (CancellationToken::new(), signal_hook::iterator::Signals::new([SIGTERM, SIGINT, SIGHUP])?);
    let trigger = shutdown.clone();
    let act = move |signal| if signal == SIGHUP { reload_asked.notify_one() } else { trigger.cancel() };
    std::thread::spawn(move || signals.forever().for_each(act));
    Ok(shutdown)
}

/// The usual limit on open files is below the limit on connections.
fn allow_all_connections() {
    let (limit, needed) = (getrlimit(Resource::Nofile), limits::CONNECTIONS as u64 + SPARE_FILES);
    if limit.current.is_some_and(|current| current < needed) {
        let current = limit.maximum.unwrap_or(needed).min(needed);
        if setrlimit(Resource::Nofile, Rlimit { current: Some(current), ..limit }).is_err()
            || current < needed
        {
            tracing::warn!(needed, "the limit on open files is too low for the most connections");
        }
    }
}

fn open_engine(settings: &Settings) -> Result<Engine> {
    let (keys, key_home) = key::for_store(settings)?;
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
