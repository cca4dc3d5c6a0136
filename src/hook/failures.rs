//! The hooks' failures, which `status` and `doctor` show. They are kept in a file, since the daemon may be the cause.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;
use memoryd_client::folders::{Folders, STORE_FOLDER};
use memoryd_hosts::Host;
use memoryd_protocol::Millis;
use serde::{Deserialize, Serialize};

use crate::files::create_parent;
use crate::{output, time};

/// The file always has this size and is overwritten in place, so that it can still be written on a full disk.
const FILE_BYTES: usize = 8192;
const MESSAGE_BYTES: usize = 400;
const SHOWN_FOR_MS: Millis = 7 * 24 * 60 * 60 * 1000;

/// The failures of one host's hooks, with the time and the cause of the latest.
#[derive(Deserialize, Serialize)]
pub struct Failure {
    pub host: String,
    count: u64,
    at: Millis,
    message: String,
}

impl std::fmt::Display for Failure {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { host, count, at, message } = self;
        let times = if *count == 1 { "once,".into() } else { format!("{count} times, last") };
        write!(
            formatter,
            "a hook of {host} failed {times} at {}: {message}",
            time::local(*at, "%Y-%m-%d %H:%M")
        )
    }
}

fn path() -> Result<PathBuf> {
    Ok(Folders::find()?.state.folder_for(STORE_FOLDER).join("hook-failures.json"))
}

/// Returns each host whose hooks have failed in the last week.
pub fn recent_failures() -> Vec<Failure> {
    let read = || {
        anyhow::Ok(serde_json::from_reader(std::io::BufReader::new(
            File::open(path()?)?.take(FILE_BYTES as u64),
        ))?)
    };
    let mut failures: Vec<Failure> = read().unwrap_or_default();
    failures.retain(|failure| Timestamp::now().as_millisecond().saturating_sub(failure.at) < SHOWN_FOR_MS);
    failures
}

fn edit(change: impl FnOnce(&mut Vec<Failure>)) -> Result<()> {
    let path = path()?;
    create_parent(&path)?;
    let file = File::options().write(true).create(true).truncate(false).mode(0o600).open(path)?;
    file.lock()?;
    let mut failures = recent_failures();
    change(&mut failures);
    let mut bytes = serde_json::to_vec(&failures)?;
    bytes.resize(FILE_BYTES, b' ');
    Ok(file.write_all_at(&bytes, 0)?)
}

pub fn reserve_space() -> Result<()> {
    if fs::metadata(path()?).is_ok_and(|file| file.len() > 0) { Ok(()) } else { edit(|_| {}) }
}

pub fn clear_failures() -> Result<()> {
    edit(Vec::clear)
}

pub fn record(host: Option<Host>, message: &str) -> Result<()> {
    let host = host.map_or("an unknown host", Host::as_str).to_owned();
    let mut message = output::escape_controls(message);
    message.truncate(message.floor_char_boundary(MESSAGE_BYTES));
    edit(|failures| {
        let earlier: u64 = failures.extract_if(.., |failure| failure.host == host).map(|it| it.count).sum();
        failures.push(Failure {
            host,
            count: earlier.saturating_add(1),
            at: Timestamp::now().as_millisecond(),
            message,
        });
    })
}
