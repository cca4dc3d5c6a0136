//! Runs a release daemon in a folder of its own.

// Each benchmark uses only a part of this module.
#![allow(dead_code)]

pub mod wordnet;

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use memoryd_client::Client;
use memoryd_protocol::{Hello, Info, ModelState, Settle};
use tempfile::TempDir;

/// Returns the folder that the command line names. Flags are skipped, because cargo adds `--bench`.
pub fn folder_argument(usage: &str) -> Result<PathBuf> {
    let folder = std::env::args().skip(1).find(|argument| !argument.starts_with("--"));
    folder.map(PathBuf::from).with_context(|| format!("usage: {usage}"))
}

pub struct Daemon(TempDir);

impl Daemon {
    /// The store is beside the build, since the temporary folder may be in RAM, where a sync is free.
    pub fn start() -> Result<Self> {
        let daemon = Self(TempDir::new_in(env!("CARGO_TARGET_TMPDIR"))?);
        daemon.run(&["list"]).map(|()| daemon)
    }

    /// Starts a daemon with this `config.toml`, and with a clock that stays at `now` until it is set.
    pub fn start_with(config: &str, now: i64) -> Result<Self> {
        let daemon = Self(TempDir::new_in(env!("CARGO_TARGET_TMPDIR"))?);
        daemon.set_clock(now)?;
        daemon.restart_with(config).map(|()| daemon)
    }

    pub fn restart_with(&self, config: &str) -> Result<()> {
        self.run(&["stop"])?;
        std::fs::write(self.folder().join("config.toml"), config)?;
        self.run(&["index", "list", "--user", "nobody"])
    }

    pub fn set_clock(&self, now: i64) -> Result<()> {
        let [temporary, clock] = ["clock.new", "clock"].map(|name| self.folder().join(name));
        std::fs::write(&temporary, now.to_string())?;
        Ok(std::fs::rename(temporary, clock)?)
    }

    pub fn disk_mb(&self) -> Result<u64> {
        let report = Command::new("du").arg("-sk").arg(self.folder().join("data")).output()?.stdout;
        Ok(str::from_utf8(&report)?
            .split_whitespace()
            .next()
            .context("du printed no size")?
            .parse::<u64>()?
            / 1024)
    }

    pub fn folder(&self) -> &std::path::Path {
        self.0.path()
    }

    pub fn run(&self, arguments: &[&str]) -> Result<()> {
        let mut command = Command::new(env!("CARGO_BIN_EXE_memoryd"));
        command.args(arguments).arg("--json").env("MEMORYD_HOME", self.folder()).stdout(Stdio::null());
        for name in ["MEMORYD_SOCKET", "MEMORYD_USER", "MEMORYD_BACKEND"] {
            command.env_remove(name);
        }
        let clock = self.folder().join("clock");
        command.envs(clock.exists().then_some(("MEMORYD_TEST_CLOCK", clock)));
        ensure!(command.status()?.success(), "`memoryd {}` failed", arguments.join(" "));
        Ok(())
    }

    pub async fn connect(&self) -> Result<Client> {
        Ok(Client::connect(&self.folder().join("memoryd.sock"), Hello::default()).await?)
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        drop(self.run(&["stop"]));
    }
}

pub async fn wait_for_embedding(client: &Client) -> Result<()> {
    while client.settle(&Settle { timeout_ms: Some(5000) }).await?.unembedded > 0 {
        let model = client.info(&Info {}).await?.model;
        ensure!(model.state != ModelState::Unavailable, "no model: {}", model.detail.unwrap_or_default());
    }
    Ok(())
}

pub async fn resident_mb(client: &Client) -> Result<u64> {
    Ok(client.info(&Info {}).await?.ram.resident_mb)
}

pub fn print_table<const N: usize>(header: [&str; N], rows: Vec<[String; N]>) {
    let mut table = comfy_table::Table::new();
    println!("{}", table.load_style(comfy_table::presets::ASCII_MARKDOWN).set_header(header).add_rows(rows));
}
