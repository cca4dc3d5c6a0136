//! The commands that are clients of the daemon.

mod access;
mod analytics;
mod backup;
mod control;
mod cypher;
mod export;
mod import;
mod keys;
mod links;
mod manage;
pub mod mcp;
mod migrate;
mod read;
mod service;
mod status;
mod ui;
mod upkeep;
mod write;

use anyhow::{Context as _, Result, ensure};
use memoryd_client::Client;
use memoryd_protocol::UserId;
use serde::Serialize;

use crate::cli::{self, ClientCommand};
use crate::connect::Role;
use crate::settings::Settings;
use crate::{connect, output};

pub struct Context {
    pub settings: Settings,
    pub json: bool,
    /// As `--user` gave them.
    pub named_users: Vec<String>,
}

impl Context {
    pub async fn run(&self, command: Box<ClientCommand>) -> Result<()> {
        let takes_several = matches!(
            *command,
            ClientCommand::Backup(_)
                | ClientCommand::Restore(_)
                | ClientCommand::Archive(_)
                | ClientCommand::Token(cli::Token::Create { .. })
        );
        ensure!(takes_several || self.named_users.len() < 2, "this command takes one --user");
        match *command {
            ClientCommand::Remember(remember) => self.remember(remember).await,
            ClientCommand::Recall(recall) => self.recall(recall).await,
            ClientCommand::Get { address, with_vector } => self.get(&address, with_vector).await,
            ClientCommand::Update(update) => self.update(update).await,
            ClientCommand::List(list) => self.list(list).await,
            ClientCommand::Forget(forget) => self.forget(forget).await,
            ClientCommand::Import(import) => self.import(import).await,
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
            ClientCommand::Cypher(cypher) => self.cypher(cypher).await,
            ClientCommand::Migrate(migrate) => self.migrate(migrate).await,
            ClientCommand::Watch(watch) => self.watch(watch).await,
            ClientCommand::Session(command) => self.session(command).await,
            ClientCommand::Collection(command) => self.collection(command).await,
            ClientCommand::Discovery(command) => self.discovery(command).await,
            ClientCommand::Index(command) => self.index(command).await,
            ClientCommand::Maintain { dry_run } => self.maintain(dry_run).await,
            ClientCommand::Verify { repair } => self.verify(repair).await,
            ClientCommand::Backup(place) => self.backup(&place).await,
            ClientCommand::Restore(restore) => self.restore(restore).await,
            ClientCommand::Archive(archive) => self.archive(archive).await,
            ClientCommand::Salvage(salvage) => self.salvage(&salvage),
            ClientCommand::Compact => self.compact().await,
            ClientCommand::Key(cli::Key::Rotate { new_key_file }) => self.rotate_key(new_key_file).await,
            ClientCommand::Token(command) => self.token(command).await,
            ClientCommand::User(cli::User::List) => self.list_users().await,
            ClientCommand::Quota(quota) => self.quota(quota).await,
            ClientCommand::Service(command) => self.service(command).await,
            ClientCommand::Config => self.config(),
            ClientCommand::Start => self.start().await,
            ClientCommand::Status => self.status().await,
            ClientCommand::Analytics(analytics) => self.analytics(analytics).await,
            ClientCommand::Ui(ui) => self.ui(ui).await,
            ClientCommand::Stop => self.stop().await,
        }
    }

    async fn client(&self) -> Result<Client> {
        connect::or_start(&self.settings, Role::command()).await
    }

    /// `None` if the flag names none. The variable and the file do not count.
    fn named_users(&self) -> Result<Option<Vec<UserId>>> {
        let users: Vec<_> =
            self.named_users.iter().map(|name| name.parse()).collect::<Result<_, _>>().context("--user")?;
        Ok(Some(users).filter(|users| !users.is_empty()))
    }

    /// Prints `reply` for a script, or what `describe` makes of it for a person.
    fn show<T: Serialize>(&self, reply: &T, describe: impl FnOnce(&T) -> Result<String>) -> Result<()> {
        let text = if self.json { output::json_text(reply)? } else { describe(reply)? };
        if text.is_empty() { Ok(()) } else { output::print(&text) }
    }
}
