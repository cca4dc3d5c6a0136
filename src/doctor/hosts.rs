//! Checks that each host that is installed runs memoryd.

use std::path::Path;

use anyhow::{Context, Result};
use memoryd_hosts::Host;
use memoryd_hosts::settings::{Program, SettingsFile, what_blocks_hooks};

use super::report::Report;
use crate::hook::recent_failures;
use crate::hosts::{self, Change, Goal, Receipts};
use crate::settings::Settings;

fn check_host(host: Host, home: &Path, settings: &Settings, report: &mut Report) -> Result<()> {
    let (name, files) = (host.as_str(), SettingsFile::of(host, home));
    let (mut commands, mut contents) = (Vec::new(), Vec::new());
    for file in &files {
        let in_file = || file.path.display().to_string();
        let text = hosts::read(&file.path).with_context(in_file)?.unwrap_or_default();
        commands.extend(file.commands(&text).with_context(in_file)?);
        contents.push(file.read(&text)?);
    }
    let run_setup = format!("run `memoryd setup {host}`");
    if commands.is_empty() {
        report.warn(name, "it is installed, and does not use memoryd", &run_setup);
        return Ok(());
    }
    let mut binaries =
        commands.iter().filter_map(|it| Program::binary_in(it, "hook").or(Program::binary_in(it, "mcp")));
    if let Some(missing) = binaries.find(|binary| binary.is_absolute() && !binary.is_file()) {
        report.fault(name, format!("it runs {}, which does not exist", missing.display()), &run_setup);
        return Ok(());
    }
    let (program, receipts) = (hosts::program(settings)?, Receipts::load(settings)?);
    let mut needed = Vec::new();
    for file in &files {
        needed.extend_from_slice(Change::plan(file, Goal::Add(&program), &receipts)?.lines());
    }
    if !needed.is_empty() {
        report.warn(name, format!("it needs these changes: {}", needed.join("; ")), &run_setup);
    }
    if let Some((problem, fix)) = what_blocks_hooks(host, &contents) {
        report.warn(name, problem, fix);
    }
    if !report.has(name) {
        report.ok(
            name,
            if host.has_hooks() {
                "the hooks and the MCP server are set up"
            } else {
                "the MCP server is set up"
            },
        );
    }
    Ok(())
}

pub fn check(settings: &Settings, report: &mut Report) {
    let Ok(home) = hosts::home() else { return };
    for &host in Host::ALL.iter().filter(|host| host.is_installed(&home)) {
        if let Err(error) = check_host(host, &home, settings, report) {
            report.warn(host.as_str(), error, &format!("correct that, and run `memoryd setup {host}`"));
        }
    }
    for failure in recent_failures() {
        report.warn(
            "hooks",
            failure,
            "fix that cause; `memoryd setup` then tests the hooks, and clears this warning",
        );
    }
}
