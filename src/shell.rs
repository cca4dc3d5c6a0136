//! Runs a shell command that prints a secret.

use std::process::{ChildStdout, Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

/// This is long enough to unlock a password manager, and shorter than a command's wait for the daemon.
const TIME_LIMIT: Duration = Duration::from_secs(50);
const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// Runs `command` and parses its output with `read`. No error quotes that output.
pub fn read_secret<T: Send + 'static>(command: &str, read: fn(ChildStdout) -> T) -> Result<T> {
    let mut child = Command::new("/bin/sh").args(["-c", command]).stdout(Stdio::piped()).spawn()?;
    let output = child.stdout.take().context("it has no output")?;
    let (answer, answered) = mpsc::channel();
    let deadline = Instant::now() + TIME_LIMIT;
    std::thread::spawn(move || answer.send(read(output)).is_ok());
    let secret = answered.recv_timeout(TIME_LIMIT).ok();
    // A command can close its output and keep running.
    while child.try_wait()?.is_none() && Instant::now() < deadline {
        std::thread::sleep(POLL_INTERVAL);
    }
    let Some((secret, status)) = secret.zip(child.try_wait()?) else {
        child.kill()?;
        child.wait()?;
        bail!("it did not finish in {} seconds", TIME_LIMIT.as_secs());
    };
    ensure!(status.success(), "it ended with {status}");
    Ok(secret)
}
