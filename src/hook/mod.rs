//! `memoryd hook HOST` handles one event of a host. Whatever happens, it exits with 0 within a second.
//!
//! This file keeps that promise. `respond` decides what an event needs, `capture` stores turns, and `injections`
//! records what a session has been shown.

mod capture;
mod failures;
mod injections;
mod respond;
mod session;

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use memoryd_hosts::{Action, Event, Host};
use rustix::process::{getpgrp, getpid, setpgid};

pub use self::failures::{Failure, clear_failures, recent_failures};
pub use self::session::STATE_COLLECTION;
use crate::global_flags::GlobalFlags;
use crate::output;
use crate::settings::Settings;

/// These two limits add up to less than the promised second.
const WORK_LIMIT: Duration = Duration::from_millis(900);
const REPORT_LIMIT: Duration = Duration::from_millis(50);
const EVENT_BYTES: u64 = 64 << 20;

/// Returns `None` if the work is still going on at the limit. It then ends with the process.
fn within(limit: Duration, work: impl FnOnce() -> Result<()> + Send + 'static) -> Option<Result<()>> {
    let (sender, outcome) = mpsc::channel();
    if let Err(error) = std::thread::Builder::new().spawn(move || sender.send(work()).is_ok()) {
        return Some(Err(error.into()));
    }
    match outcome.recv_timeout(limit) {
        Ok(outcome) => Some(outcome),
        Err(mpsc::RecvTimeoutError::Disconnected) => Some(Err(anyhow!("it crashed"))),
        Err(mpsc::RecvTimeoutError::Timeout) => None,
    }
}

/// Reads all of the input, since a host's write would fail if some were left.
fn read_event() -> Result<String> {
    ensure!(!io::stdin().is_terminal(), "it reads a host's event from standard input");
    let mut bytes = Vec::new();
    io::stdin().take(EVENT_BYTES).read_to_end(&mut bytes)?;
    let rest = io::copy(&mut io::stdin(), &mut io::sink())?;
    ensure!(rest == 0, "the event is larger than the limit of {EVENT_BYTES} bytes");
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Exits with 0, and ends the programs that this process has started. A daemon has left the process group by then.
///
/// A shell replaces the process first, which stops every thread. Otherwise the work would take the end of one
/// program for its answer, and could start another that nothing ends.
fn exit_with_children() {
    if getpgrp() == getpid() {
        drop(Command::new("/bin/sh").args(["-c", "trap '' TERM; kill 0; exit 0"]).env_clear().exec());
    }
}

fn guard(host: Option<Host>, work: impl FnOnce() -> Result<()> + Send + 'static) {
    let is_run_by_hand = io::stderr().is_terminal();
    if !is_run_by_hand {
        // Gemini CLI takes standard error for the hook's answer.
        File::options().write(true).open("/dev/null").map(rustix::stdio::dup2_stderr).ok();
        setpgid(None, None).ok();
    }
    let outcome = within(WORK_LIMIT, work);
    let has_given_up = outcome.is_none();
    let outcome = outcome.unwrap_or_else(|| {
        Err(anyhow!("it gave up after a second, waiting for the daemon, git or the event"))
    });
    within(REPORT_LIMIT, move || match outcome {
        Ok(()) => failures::reserve_space(),
        Err(error) => {
            output::note(&format!("{error:#}"));
            failures::record(host, &format!("{error:#}"))
        }
    });
    if has_given_up && !is_run_by_hand {
        exit_with_children();
    }
}

pub fn run(flags: GlobalFlags, host: Host) {
    guard(Some(host), move || {
        let event = Event::parse(host, &read_event()?)?;
        ensure!(flags.user.len() < 2, "this command takes one --user");
        if matches!(event.action, Action::Ignored) {
            return Ok(());
        }
        let settings = Settings::load(&flags)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(respond::to(&event, &settings)).with_context(|| event.name.clone())
    });
}

/// Handles a wrong command line. An argument parser's usual exit code would make the host reject the prompt.
pub fn refuse(problem: String) {
    let host = std::env::args_os().find_map(|word| word.to_str()?.parse().ok());
    guard(host, move || {
        read_event().ok();
        Err(anyhow!(problem))
    });
}
