//! `project list`, `rename`, `merge`, `forget` and `capture`.

use anyhow::{Context as _, Result, ensure};
use memoryd_client::Client;
use memoryd_protocol::{Project, ProjectInfo, Selection};

use super::context::Context;
use super::forget::forget_selection;
use super::project_flag::existing;
use crate::{cli, output};

fn take(projects: &mut Vec<Project>, name: &str) -> Result<Project> {
    let position = projects.iter().position(|project| project.answers_to(name));
    Ok(projects.remove(position.context("another program has just removed the project")?))
}

/// Changes one project. `change` is also given all the other projects.
async fn change(
    client: &Client,
    given: &str,
    change: impl FnOnce(&mut Project, &mut Vec<Project>) -> Result<()> + Clone + Send + 'static,
) -> Result<Project> {
    let name = existing(client, given).await?.name;
    let edit = move |projects: &mut Vec<Project>| {
        let mut project = take(projects, &name)?;
        change(&mut project, projects)?;
        projects.push(project.clone());
        Ok(project)
    };
    memoryd_projects::edit(client, edit).await
}

fn rename(project: &mut Project, others: &[Project], name: &str) -> Result<()> {
    Project::check_name(name)?;
    if let Some(other) = others.iter().find(|other| other.answers_to(name)) {
        anyhow::bail!(
            "the project {:?} has or had that name; `memoryd project merge` joins two projects",
            &*other.name
        );
    }
    project.name = name.into();
    let collection = project.collection();
    project.collections.retain(|earlier| *earlier != collection);
    project.collections.insert(0, collection);
    Ok(())
}

async fn forget(context: &Context, client: &Client, given: &str, is_confirmed: bool) -> Result<()> {
    let project = existing(client, given).await?;
    let selection = Selection { collections: Some(project.collections), ..Selection::default() };
    forget_selection(context, selection, is_confirmed).await?;
    // The project stays if its capture is off, since the next session would otherwise be stored.
    let remove = move |projects: &mut Vec<Project>| {
        projects.retain(|it| it.name != project.name || !it.capture);
        Ok(())
    };
    memoryd_projects::edit(client, remove).await
}

fn describe(ProjectInfo { folder, memories, project }: &ProjectInfo) -> String {
    let folder =
        folder.as_ref().map(|folder| format!(" in {}", output::escape_controls(folder))).unwrap_or_default();
    format!(
        "{}{folder}{}",
        output::memories(*memories),
        if project.capture { "" } else { "; capture is off" }
    )
}

pub async fn run(context: &Context, command: cli::Project) -> Result<()> {
    let client = context.client().await?;
    let (project, outcome) = match command {
        cli::Project::List => {
            return context.show(&memoryd_projects::list(&client).await?, |list| match &list.projects[..] {
                [] => Ok("No projects".into()),
                projects => Ok(output::table(projects.iter().map(|it| (&*it.project.name, describe(it))))),
            });
        }
        cli::Project::Forget { project, yes } => return forget(context, &client, &project, yes).await,
        cli::Project::Rename { project, name } => (
            change(&client, &project, move |it, others| rename(it, others, &name)).await?,
            "The project is now named",
        ),
        cli::Project::Merge { project, into } => {
            let merged = existing(&client, &project).await?.name;
            let absorb = move |it: &mut Project, others: &mut Vec<Project>| {
                ensure!(!it.answers_to(&merged), "those are the same project");
                it.absorb(take(others, &merged)?);
                Ok(())
            };
            (change(&client, &into, absorb).await?, "Merged the project into")
        }
        cli::Project::Capture { is_on, project } => {
            let set = move |it: &mut Project, _: &mut Vec<Project>| {
                it.capture = is_on;
                Ok(())
            };
            (
                change(&client, &project, set).await?,
                if is_on { "Capture is on for" } else { "Capture is off for" },
            )
        }
    };
    context.show(&project, |project| Ok(format!("{outcome} {}", output::escape_controls(&project.name))))
}
