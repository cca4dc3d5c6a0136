//! `memoryd serve`: takes the locks, opens the stores, and serves until it is told to stop.

mod allocator;
mod key;

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use memoryd_embed::Reranker;
use memoryd_engine::{Clock, Engine, READS_IN_PLACE, Setup, StoreSetup};
use memoryd_protocol::limits;
use memoryd_seal::MasterKey;
use memoryd_server::Socket;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use signal_hook::consts::{SIGINT, SIGTERM};
use tokio_util::sync::CancellationToken;

use crate::lock::Lock;
use crate::settings::{Settings, create_parent};

/// Requests that may read the store at once. Further ones wait their turn.
const BLOCKING_THREADS: usize = 2 * READS_IN_PLACE;
/// For the store, the model, and refused connections.
const SPARE_FILES: u64 = 512;

pub fn serve(settings: &Settings) -> Result<()> {
    allocator::tune();
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_target(false)
        .log_internal_errors(false)
        .init();
    // A panic's message can quote the text that was being handled.
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!(at = panic.location().map(ToString::to_string), "panic")
    }));
    let shutdown = on_signals()?;
    allow_all_connections();

    let lasts = settings.backends.iter().any(|(choice, _)| !choice.is_volatile());
    let store_lock = lasts.then(|| lock_store(settings)).transpose()?;
    settings.prepare_socket_folder()?;
    let socket_lock = Lock::try_take(&settings.socket_lock())?
        .map_err(|holder| anyhow!("{holder} is already serving {}", settings.socket.display()))?;

    let runtime = tokio::runtime::Builder::new_multi_thread()
        .max_blocking_threads(BLOCKING_THREADS)
        .enable_all()
        .build()?;
    // This future runs on the main thread, so opening the stores holds up no worker.
    let served = runtime.block_on(async {
        let bound = Socket::bind(&settings.socket).await;
        let socket = bound.with_context(|| format!("cannot listen on {}", settings.socket.display()))?;
        let engine =
            open_engine(settings, if lasts { key::for_store(settings)? } else { MasterKey::generate() })?;
        tracing::info!(socket = %settings.socket.display(), "listening");
        memoryd_server::serve(socket, engine.clone(), shutdown).await;
        engine.stop().await;
        tracing::info!("stopped");
        Ok(())
    });
    runtime.shutdown_timeout(Duration::from_secs(5));
    // Whoever waits for the socket's lock must find the store free, so the process's end releases both.
    std::mem::forget((store_lock, socket_lock));
    served
}

fn on_signals() -> Result<CancellationToken> {
    let (shutdown, mut signals) =
        (CancellationToken::new(), signal_hook::iterator::Signals::new([SIGTERM, SIGINT])?);
    let trigger = shutdown.clone();
    std::thread::spawn(move || signals.forever().for_each(|_| trigger.cancel()));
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

fn lock_store(settings: &Settings) -> Result<Lock> {
    let path = settings.data.join("lock");
    create_parent(&path)?;
    Lock::try_take(&path)?.map_err(|holder| {
        anyhow!("{holder} holds the store in {}; use that one, or stop it first", settings.data.display())
    })
}

fn open_engine(settings: &Settings, master: MasterKey) -> Result<Engine> {
    let mut stores = Vec::new();
    for (choice, tiers) in &settings.backends {
        stores.push(StoreSetup {
            backend: choice.open(&settings.data)?,
            master: master.clone(),
            tiers: tiers.clone(),
        });
    }
    Ok(Engine::open(Setup {
        stores,
        embedder: settings.embedding.clone().start().context("the embedding model")?,
        reranker: Reranker::new(settings.reranker.clone()),
        clock: std::env::var_os("MEMORYD_TEST_CLOCK").map_or(Clock::System, |file| Clock::File(file.into())),
        config: settings.engine.clone(),
        release_memory: allocator::release,
    })?)
}
