//! The commands that are clients of the daemon.

mod control;
mod export;
mod import;
mod links;
mod manage;
mod read;
mod upkeep;
mod write;

use anyhow::Result;
use memoryd_client::Client;
use serde::Serialize;

use crate::cli::ClientCommand;
use crate::settings::Settings;
use crate::{connect, output};

pub struct Context {
    pub settings: Settings,
    pub json: bool,
}

impl Context {
    pub async fn run(&self, command: Box<ClientCommand>) -> Result<()> {
        match *command {
            ClientCommand::Remember(remember) => self.remember(remember).await,
            ClientCommand::Recall(recall) => self.recall(recall).await,
            ClientCommand::Get { address, with_vector } => self.get(&address, with_vector).await,
            ClientCommand::Update(update) => self.update(update).await,
            ClientCommand::List(list) => self.list(list).await,
            ClientCommand::Forget(forget) => self.forget(forget).await,
            ClientCommand::Import { file } => self.import(&file).await,
            ClientCommand::Export { file, selection } => {
                self.export(file.as_deref(), selection.selection()?).await
            }
            ClientCommand::Context(context) => self.context(context).await,
            ClientCommand::Similar { id, limit, selection } => {
                self.similar(id, limit, selection.selection()?).await
            }
            ClientCommand::Link { from, r#type, to } => self.link(from, r#type, to).await,
            ClientCommand::Unlink { from, to, r#type } => self.unlink(from, to, r#type).await,
            ClientCommand::Related(related) => self.related(related).await,
            ClientCommand::Watch(watch) => self.watch(watch).await,
            ClientCommand::Session(command) => self.session(command).await,
            ClientCommand::Collection(command) => self.collection(command).await,
            ClientCommand::Discovery(command) => self.discovery(command).await,
            ClientCommand::Index(command) => self.index(command).await,
            ClientCommand::Maintain { dry_run } => self.maintain(dry_run).await,
            ClientCommand::Verify { repair } => self.verify(repair).await,
            ClientCommand::Config => self.config(),
            ClientCommand::Status => self.status().await,
            ClientCommand::Stop => self.stop().await,
        }
    }

    async fn client(&self) -> Result<Client> {
        connect::or_start(&self.settings).await
    }

    /// Prints `reply` for a script, or what `describe` makes of it for a person.
    fn show<T: Serialize>(&self, reply: &T, describe: impl FnOnce(&T) -> Result<String>) -> Result<()> {
        let text = if self.json { output::json_text(reply)? } else { describe(reply)? };
        if text.is_empty() { Ok(()) } else { output::print(&text) }
    }
}
