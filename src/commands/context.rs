//! What every client command needs: the settings, a connection to the daemon, and a way to print replies.

use anyhow::{Context as _, Result};
use memoryd_client::Client;
use memoryd_protocol::UserId;
use serde::Serialize;

use crate::connect::{self, Role};
use crate::output;
use crate::settings::Settings;

pub struct Context {
    pub settings: Settings,
    pub json: bool,
    /// The values of `--user`.
    pub named_users: Vec<String>,
}

impl Context {
    pub async fn client(&self) -> Result<Client> {
        connect::or_start(&self.settings, Role::command()).await
    }

    /// Returns the users that `--user` names, if any. `MEMORYD_USER` and the settings file are ignored.
    pub fn named_users(&self) -> Result<Option<Vec<UserId>>> {
        let users: Vec<_> =
            self.named_users.iter().map(|name| name.parse()).collect::<Result<_, _>>().context("--user")?;
        Ok(Some(users).filter(|users| !users.is_empty()))
    }

    /// Prints `reply` as JSON with `--json`, and otherwise as the text that `describe` returns.
    pub fn show<T: Serialize>(&self, reply: &T, describe: impl FnOnce(&T) -> Result<String>) -> Result<()> {
        let text = if self.json { output::json_text(reply)? } else { describe(reply)? };
        if text.is_empty() { Ok(()) } else { output::print(&text) }
    }
}
