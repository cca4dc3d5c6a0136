//! Builds the command with which hosts run memoryd. They may have neither the shell's `PATH` nor its variables.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use memoryd_client::folders::is_same_file;
use memoryd_hosts::settings::Program;

use crate::files::binary;
use crate::settings::Settings;

/// Prefers a link on the `PATH`, which still leads to memoryd after a package manager has upgraded it.
fn lasting_path() -> Result<PathBuf> {
    let (binary, path) = (binary()?, env::var_os("PATH").unwrap_or_default());
    let mut links = env::split_paths(&path).map(|folder| folder.join("memoryd"));
    // Version managers for Node make a folder of links for each shell, in a place that a logout empties.
    let is_lasting = |link: &PathBuf| link.is_absolute() && !link.to_string_lossy().contains("_multishells/");
    Ok(links.find(|link| is_lasting(link) && is_same_file(link, binary)).unwrap_or(binary.into()))
}

pub fn program(settings: &Settings) -> Result<Program> {
    ensure!(settings.backend_override.is_none(), "hosts take the backend from config.toml; set it there");
    let mut variables = settings.as_variables();
    if settings.folders.is_separate {
        variables.push(("MEMORYD_HOME", settings.folders.state.default.clone().into()));
    }
    if settings.resolved.iter().any(|it| it.name == "user" && it.is_override()) {
        variables.push(("MEMORYD_USER", settings.user.as_str().into()));
    }
    let mut words = Vec::new();
    for (name, value) in variables {
        words.push(format!("{name}={}", value.to_str().with_context(|| format!("{name} is not UTF-8"))?));
    }
    if !words.is_empty() {
        words.insert(0, "/usr/bin/env".into());
    }
    words.push(lasting_path()?.to_str().context("the path of the memoryd program is not UTF-8")?.into());
    let program = Program(words);
    let is_recognised = Program::binary_in(&program.words(&["mcp"]), "mcp").is_some();
    ensure!(
        is_recognised,
        "the program's name must start with `memoryd`, so that its entries can be found again"
    );
    Ok(program)
}
