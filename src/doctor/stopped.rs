//! The steps of a start, taken with no daemon.

use anyhow::Result;
use memoryd_embed::{Runner, Source};
use memoryd_loopback::Listener;
use memoryd_seal::MasterKeys;

use super::Report;
use crate::daemon::key;
use crate::lock::Lock;
use crate::placement::Placement;
use crate::settings::Settings;

pub const NO_MODEL: &str = "it is turned off, so recall is by keyword only";
pub const MEND_KEY: &str = "put your copy of the key in place; without it, only a new store can be begun";
pub const MEND_SERVER: &str =
    "see that the server runs, and that its URL and password in config.toml are right";
const MEND_STORE: &str = "do as it says; of a damaged store, `memoryd salvage` saves what still opens";

pub fn mend_model(settings: &Settings) -> &'static str {
    match settings.embedding.runner {
        Runner::Endpoint(_) => "see that `embedding.url` answers, and takes this model and API key",
        Runner::Local(Source::Folder(_)) => "set `embedding.model` to a folder with a sentence model's files",
        _ => {
            "let the daemon reach huggingface.co, with HF_HUB_OFFLINE unset; or set `embedding.model` to a folder"
        }
    }
}

/// One that runs and does not answer still has the store and the port.
fn is_daemon_in_the_way(settings: &Settings) -> bool {
    settings.running_daemon().is_some()
}

pub async fn check(settings: &Settings, report: &mut Report) {
    check_store(settings, report);
    match (&settings.embedding.runner, settings.embedding.clone().try_out()) {
        (Runner::None, _) => report.ok("model", NO_MODEL),
        (_, Ok(Some(name))) => report.ok("model", format!("{name} works")),
        (_, Ok(None)) => {
            report.warn("model", "it is not downloaded yet", "run `memoryd start`, which fetches it")
        }
        (_, Err(error)) => report.fault("model", error, mend_model(settings)),
    }
    if let Some(address) = settings.metrics_address.filter(|_| !is_daemon_in_the_way(settings)) {
        match Listener::bind(address).await {
            Ok(_) => report.ok("metrics", format!("{address} is free")),
            Err(error) => {
                report.fault("metrics", format!("{address}: {error}"), "set `metrics.listen` to another port")
            }
        }
    }
}

fn check_store(settings: &Settings, report: &mut Report) {
    let has_server = settings.backends.iter().any(|(choice, _)| choice.is_server());
    let keyrings = match key::stored_keyrings(settings) {
        Ok(keyrings) => keyrings,
        Err(error) => {
            return report.fault("backends", error, if has_server { MEND_SERVER } else { MEND_STORE });
        }
    };
    let keys = match key::prove(settings, &keyrings) {
        Ok(keys) => keys,
        Err(error) => return report.fault("key", error, MEND_KEY),
    };
    let (source, is_new) = (&settings.key, keyrings.is_empty());
    report.ok(
        "key",
        match (&keys, is_new) {
            (None, _) => format!("{source} is made with the store"),
            (Some(_), true) => format!("{source} can be read"),
            (Some(_), false) => format!("{source} opens the store"),
        },
    );
    if is_daemon_in_the_way(settings) {
        return;
    }
    let names = settings.backends.iter().map(|(choice, _)| choice.to_string()).collect::<Vec<_>>().join(", ");
    match keys.filter(|_| !is_new).map_or_else(|| try_elsewhere(settings), |keys| open(settings, &keys)) {
        Ok(()) if is_new => report.ok("backends", format!("{names} can be used; nothing is stored yet")),
        Ok(()) => report.ok("backends", format!("the store in {names} opens")),
        Err(error) => report.fault("backends", error, MEND_STORE),
    }
}

/// Shows that each backend would do, and leaves no store behind.
fn try_elsewhere(settings: &Settings) -> Result<()> {
    let folder = tempfile::tempdir()?;
    for (choice, tiers) in &settings.backends {
        let backend = choice.open(folder.path())?;
        if !settings.engine.allow_volatile {
            memoryd_engine::check_durability(&*backend, tiers)?;
        }
    }
    Ok(())
}

fn open(settings: &Settings, keys: &MasterKeys) -> Result<()> {
    // A command that needs a daemon meanwhile waits for this one, where it would fail on the other.
    settings.sockets.prepare_standard_folder().ok();
    let _locks = (Lock::try_take(&settings.sockets.start_lock()), settings.lock_data()?);
    Placement::read(settings)?.check_stores(settings, keys).map(drop)
}
