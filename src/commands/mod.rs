//! The commands that are clients of the daemon.

mod access;
mod analytics;
mod backup;
mod context;
mod control;
mod cypher;
mod export;
mod forget;
mod import;
mod keys;
mod links;
mod maintenance;
mod manage;
pub mod mcp;
mod migrate;
mod model;
mod project;
mod project_flag;
mod read;
mod service;
mod setup;
mod status;
mod ui;
mod write;

use anyhow::{Result, ensure};

pub use self::context::Context;
use crate::cli::{self, ClientCommand};

pub async fn run(context: &Context, mut command: Box<ClientCommand>) -> Result<()> {
    let takes_several = matches!(
        *command,
        ClientCommand::Backup(_)
            | ClientCommand::Restore(_)
            | ClientCommand::Archive(_)
            | ClientCommand::Token(cli::Token::Create { .. })
    );
    ensure!(takes_several || context.named_users.len() < 2, "this command takes one --user");
    project_flag::resolve(context, &mut command).await?;
    match *command {
        ClientCommand::Setup(setup) => setup::run(context, setup).await,
        ClientCommand::Project(command) => project::run(context, command).await,
        ClientCommand::Remember(remember) => write::remember(context, remember).await,
        ClientCommand::Recall(recall) => read::recall(context, recall).await,
        ClientCommand::Get { address, with_vector } => read::get(context, &address, with_vector).await,
        ClientCommand::Update(update) => write::update(context, update).await,
        ClientCommand::List(list) => read::list(context, list).await,
        ClientCommand::Forget(forget) => forget::forget(context, forget).await,
        ClientCommand::Import(import) => import::run(context, import).await,
        ClientCommand::Export { file, no_settings, selection } => {
            export::run(context, file.as_deref(), !no_settings, selection.selection()?).await
        }
        ClientCommand::Context(flags) => read::build_context(context, flags).await,
        ClientCommand::Similar { id, limit, selection } => {
            read::similar(context, id, limit, selection.selection()?).await
        }
        ClientCommand::History(address) => links::history(context, &address).await,
        ClientCommand::Link { from, r#type, to } => links::link(context, from, r#type, to).await,
        ClientCommand::Unlink { from, to, r#type } => links::unlink(context, from, to, r#type).await,
        ClientCommand::Related(related) => links::related(context, related).await,
        ClientCommand::Cypher(cypher) => cypher::run(context, cypher).await,
        ClientCommand::Migrate(migrate) => migrate::run(context, migrate).await,
        ClientCommand::Watch(watch) => links::watch(context, watch).await,
        ClientCommand::Session(command) => manage::session(context, command).await,
        ClientCommand::Collection(command) => manage::collection(context, command).await,
        ClientCommand::Discovery(command) => manage::discovery(context, command).await,
        ClientCommand::Index(command) => manage::index(context, command).await,
        ClientCommand::Maintain { dry_run } => maintenance::maintain(context, dry_run).await,
        ClientCommand::Verify { repair } => maintenance::verify(context, repair).await,
        ClientCommand::Backup(flags) => backup::backup(context, &flags).await,
        ClientCommand::Restore(restore) => backup::restore(context, restore).await,
        ClientCommand::Archive(archive) => backup::archive(context, archive).await,
        ClientCommand::Salvage(salvage) => backup::salvage(context, &salvage),
        ClientCommand::Compact => maintenance::compact(context).await,
        ClientCommand::Key(cli::Key::Rotate { new_key_file }) => {
            keys::rotate_key(context, new_key_file).await
        }
        ClientCommand::Token(command) => access::token(context, command).await,
        ClientCommand::User(cli::User::List) => access::list_users(context).await,
        ClientCommand::Quota(quota) => access::quota(context, quota).await,
        ClientCommand::Service(command) => service::run(context, command).await,
        ClientCommand::Config => maintenance::config(context),
        ClientCommand::Model { name } => model::run(context, name).await,
        ClientCommand::Start => control::start(context).await,
        ClientCommand::Status => status::run(context).await,
        ClientCommand::Analytics(analytics) => analytics::run(context, analytics).await,
        ClientCommand::Ui(ui) => ui::run(context, ui).await,
        ClientCommand::Stop => control::stop(context).await,
    }
}
