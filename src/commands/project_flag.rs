//! Turns `--project` into the collections that it stands for, before a command runs.

use std::path::Path;

use anyhow::{Context as _, Result};
use memoryd_client::Client;
use memoryd_projects::{Certainty, Collections};
use memoryd_protocol::{Address, Get, Memory, Name, Place, Project};

use super::context::Context;
use crate::cli::{self, ClientCommand as Command};
use crate::output;

/// Returns the project that has this name, or that this folder belongs to.
async fn find(client: &Client, given: &str) -> Result<Option<Project>> {
    let is_folder = (given.contains('/') || [".", ".."].contains(&given)) && Path::new(given).is_dir();
    if !is_folder {
        return memoryd_projects::find(client, given).await;
    }
    let project = memoryd_projects::of_folder(client, Path::new(given), Certainty::Named).await?;
    project.context("the home folder and the folders above it are not projects").map(Some)
}

pub async fn existing(client: &Client, given: &str) -> Result<Project> {
    find(client, given)
        .await?
        .with_context(|| format!("there is no project {given:?}; `memoryd project list` shows them"))
}

pub async fn existing_or_new(client: &Client, given: &str) -> Result<Project> {
    if let Some(project) = find(client, given).await? {
        return Ok(project);
    }
    Project::check_name(given)?;
    output::note(&format!("{given:?} is a new project"));
    Ok(Project::named(given))
}

/// Returns the one of the project's collections that has the key, or else the one for new memories.
async fn holder(client: &Client, project: &Project, place: Place) -> Result<String> {
    for collection in project.collections.iter().filter(|_| place.key.is_some()) {
        let place = Place { collection: Some(collection.clone()), ..place.clone() };
        let get = Get { address: Address { id: None, place }, peek: Some(true), ..Get::default() };
        if client.get(&get).await?.memory.is_some() {
            return Ok(collection.to_string());
        }
    }
    Ok(project.collection().to_string())
}

async fn select(
    context: &Context,
    given: &Option<String>,
    into: &mut Vec<String>,
    is_search: bool,
) -> Result<()> {
    let Some(given) = given else { return Ok(()) };
    let project = Some(existing(&context.client().await?, given).await?);
    let collections = Collections { project, named: context.settings.agents.collections.clone() };
    let selected = if is_search { collections.all() } else { collections.of_project().to_vec() };
    *into = selected.iter().map(Name::to_string).collect();
    Ok(())
}

async fn place(context: &Context, flags: &mut cli::PlaceFlags, may_be_new: bool) -> Result<()> {
    let Some(given) = &flags.project else { return Ok(()) };
    let client = context.client().await?;
    let project =
        if may_be_new { existing_or_new(&client, given).await? } else { existing(&client, given).await? };
    flags.collection = Some(holder(&client, &project, flags.place()).await?);
    Ok(())
}

pub async fn resolve(context: &Context, command: &mut Command) -> Result<()> {
    match command {
        Command::Remember(remember) => place(context, &mut remember.place, true).await,
        Command::Get { address, .. }
        | Command::History(address)
        | Command::Update(cli::Update { address, .. })
        | Command::Related(cli::Related { address, .. }) => place(context, &mut address.place, false).await,
        Command::Forget(cli::Forget { key: Some(key), selection, .. }) => {
            let Some(given) = &selection.project else { return Ok(()) };
            let client = context.client().await?;
            let project = existing(&client, given).await?;
            selection.collection = vec![holder(&client, &project, selection.place_of(key)?).await?];
            Ok(())
        }
        Command::Import(cli::Import { project: Some(given), collection, .. }) => {
            *collection =
                Some(existing_or_new(&context.client().await?, given).await?.collection().to_string());
            Ok(())
        }
        Command::Context(flags) => select(context, &flags.project, &mut flags.collection, true).await,
        Command::Recall(cli::Recall { selection, .. }) | Command::Similar { selection, .. } => {
            select(context, &selection.project, &mut selection.collection, true).await
        }
        Command::List(cli::List { selection, .. })
        | Command::Forget(cli::Forget { selection, .. })
        | Command::Export { selection, .. }
        | Command::Watch(cli::Watch { selection, .. })
        | Command::Analytics(cli::Analytics { selection, .. }) => {
            select(context, &selection.project, &mut selection.collection, false).await
        }
        _ => Ok(()),
    }
}

/// Gives each memory its project's present name, for a person to read. A rename changes no stored memory.
pub async fn show_present_names<'a>(
    context: &Context,
    client: &Client,
    memories: impl IntoIterator<Item = &'a mut Memory>,
) -> Result<()> {
    let mut memories: Vec<_> =
        memories.into_iter().filter(|it| Project::name_in(&it.collection).is_some()).collect();
    if context.json || memories.is_empty() {
        return Ok(());
    }
    for project in memoryd_projects::list(client).await?.projects.into_iter().map(|it| it.project) {
        for memory in memories.iter_mut().filter(|memory| project.collections.contains(&memory.collection)) {
            memory.collection = project.collection();
        }
    }
    Ok(())
}
