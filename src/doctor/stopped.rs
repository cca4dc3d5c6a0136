//! The checks that try each step of a start while no daemon answers.

use anyhow::Result;
use memoryd_embed::Provider;
use memoryd_loopback::Listener;
use memoryd_seal::MasterKeys;

use super::advice::{FIX_KEY, FIX_SERVER, FIX_STORE, NO_MODEL, model_fix};
use super::report::Report;
use crate::daemon::key;
use crate::lock::Lock;
use crate::placement::Placement;
use crate::settings::Settings;

/// A daemon that runs but does not answer still holds the store and the metrics port.
fn is_daemon_running(settings: &Settings) -> bool {
    settings.running_daemon().is_some()
}

pub async fn check(settings: &Settings, report: &mut Report) {
    check_store(settings, report);
    match (&settings.embedding.provider, settings.embedding.clone().self_test()) {
        (Provider::None, _) => report.ok("model", NO_MODEL),
        (_, Ok(Some(name))) => report.ok("model", format!("{name} works")),
        (_, Ok(None)) => {
            report.warn("model", "it is not downloaded yet", "run `memoryd start`, which fetches it")
        }
        (_, Err(error)) => report.fault("model", error, model_fix(settings)),
    }
    if let Some(address) = settings.metrics_address.filter(|_| !is_daemon_running(settings)) {
        match Listener::bind(address).await {
            Ok(_) => report.ok("metrics", format!("{address} is free")),
            Err(error) => {
                report.fault("metrics", format!("{address}: {error}"), "set `metrics.listen` to another port")
            }
        }
    }
}

fn check_store(settings: &Settings, report: &mut Report) {
    let has_server = settings.backends.iter().any(|(spec, _)| spec.is_server());
    let keyrings = match key::stored_keyrings(settings) {
        Ok(keyrings) => keyrings,
        Err(error) => {
            return report.fault("backends", error, if has_server { FIX_SERVER } else { FIX_STORE });
        }
    };
    let keys = match key::read_and_verify(settings, &keyrings) {
        Ok(keys) => keys,
        Err(error) => return report.fault("key", error, FIX_KEY),
    };
    let (source, is_new) = (&settings.key, keyrings.is_empty());
    report.ok(
        "key",
        match (&keys, is_new) {
            (None, _) => format!("{source} will be created with the store"),
            (Some(_), true) => format!("{source} can be read"),
            (Some(_), false) => format!("{source} opens the store"),
        },
    );
    if is_daemon_running(settings) {
        return;
    }
    let names = settings.backends.iter().map(|(spec, _)| spec.to_string()).collect::<Vec<_>>().join(", ");
    match keys
        .filter(|_| !is_new)
        .map_or_else(|| try_in_temporary_folder(settings), |keys| open(settings, &keys))
    {
        Ok(()) if is_new => report.ok("backends", format!("{names} can be used; nothing is stored yet")),
        Ok(()) => report.ok("backends", format!("the store in {names} opens")),
        Err(error) => report.fault("backends", error, FIX_STORE),
    }
}

/// Checks that each backend is usable, without leaving a store behind.
fn try_in_temporary_folder(settings: &Settings) -> Result<()> {
    let folder = tempfile::tempdir()?;
    for (spec, tiers) in &settings.backends {
        let backend = spec.open(folder.path())?;
        if !settings.engine.allow_volatile {
            memoryd_engine::check_durability(&*backend, tiers)?;
        }
    }
    Ok(())
}

fn open(settings: &Settings, keys: &MasterKeys) -> Result<()> {
    // The start lock makes a command that needs a daemon wait. With only the store lock held, it would fail.
    settings.sockets.prepare_standard_folder().ok();
    let _locks = (Lock::try_take(&settings.sockets.start_lock()), settings.lock_data()?);
    Placement::read(settings)?.check_stores(settings, keys).map(drop)
}
