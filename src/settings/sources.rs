//! The `[[sources]]`: folders of notes that the daemon keeps in step.

use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use memoryd_formats::{DateOrder, Options};
use memoryd_protocol::{Name, Project, UserId, limits};

use super::resolver::Resolver;

const MAX_SOURCES: usize = 64;

#[derive(Clone, PartialEq)]
pub struct Source {
    pub folder: PathBuf,
    pub user: UserId,
    pub options: Options,
}

fn optional<T>(resolver: &mut Resolver, name: &str, parse: impl Fn(&str) -> Result<T>) -> Result<Option<T>> {
    resolver.get(name, "", |text| (!text.trim().is_empty()).then(|| parse(text.trim())).transpose())
}

fn collection_name(name: Name) -> Result<Name> {
    ensure!(name.len() <= limits::NAME_BYTES, "it is too long");
    Ok(name)
}

fn source(
    resolver: &mut Resolver,
    table: &str,
    user: &str,
    path_of: &impl Fn(&str) -> PathBuf,
) -> Result<Source> {
    let name = |key: &str| format!("{table}{key}");
    let folder = resolver.get(&name("path"), "", |text| {
        ensure!(!text.trim().is_empty(), "each of the [[sources]] needs the `path` of a folder");
        Ok(path_of(text))
    })?;
    let user = resolver
        .get(&name("user"), user, |text| text.parse::<UserId>().map_err(|it| anyhow!("it {}", it.message)))?;
    let collection = optional(resolver, &name("collection"), |text| collection_name(text.into()))?;
    let project = optional(resolver, &name("project"), |text| {
        ensure!(collection.is_none(), "a source has a `collection` or a `project`, and not both");
        collection_name(Project::collection_of(text))
    })?;
    let date_order =
        |text: &str| text.to_lowercase().parse::<DateOrder>().map_err(|it| anyhow!("it {}", it.message));
    let options = Options {
        collection: collection.or(project),
        date_order: optional(resolver, &name("date_order"), date_order)?,
        encoding: optional(resolver, &name("encoding"), str::parse)?,
        keep_secrets: resolver.boolean(&name("keep_secrets"), false)?,
        ..Options::default()
    };
    Ok(Source { folder, user, options })
}

/// `user` must come from the file. The daemon's own flags and variables depend on who happened to start it.
pub fn sources(
    resolver: &mut Resolver,
    user: &str,
    path_of: &impl Fn(&str) -> PathBuf,
) -> Result<Vec<Source>> {
    let file = resolver.path.display().to_string();
    let is_misspelt = resolver.file.has("sources") || resolver.file.has("sources.path");
    ensure!(
        !is_misspelt,
        "{file}: write each source as a line `[[sources]]`, followed by `path = \"FOLDER\"`"
    );
    let table_of = |number: usize| format!("sources.{number}.");
    ensure!(
        !resolver.file.has_table(&table_of(MAX_SOURCES + 1)),
        "{file}: there are more than {MAX_SOURCES} [[sources]]"
    );
    let tables: Vec<_> =
        (1..=MAX_SOURCES).map(table_of).filter(|table| resolver.file.has_table(table)).collect();
    tables.iter().map(|table| source(resolver, table, user, path_of)).collect()
}
