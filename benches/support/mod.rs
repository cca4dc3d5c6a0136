//! A release daemon in a folder of its own.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use memoryd_client::Client;
use memoryd_protocol::{Hello, Info, ModelState, Settle};
use tempfile::TempDir;

/// The folder named on the command line, where cargo also puts `--bench`.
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

    pub fn folder(&self) -> &std::path::Path {
        self.0.path()
    }

    pub fn run(&self, arguments: &[&str]) -> Result<()> {
        let mut command = Command::new(env!("CARGO_BIN_EXE_memoryd"));
        command.args(arguments).arg("--json").env("MEMORYD_HOME", self.folder()).stdout(Stdio::null());
        for name in ["MEMORYD_SOCKET", "MEMORYD_USER", "MEMORYD_BACKEND"] {
            command.env_remove(name);
        }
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

pub fn print_table<const N: usize>(header: [&str; N], rows: Vec<[String; N]>) {
    let mut table = comfy_table::Table::new();
    println!("{}", table.load_style(comfy_table::presets::ASCII_MARKDOWN).set_header(header).add_rows(rows));
}
