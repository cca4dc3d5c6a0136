//! `setup` connects the hosts to memoryd, and shows that the connection works.

mod round_trip;

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use memoryd_hosts::Host;
use memoryd_hosts::settings::{Program, SettingsFile, what_blocks_hooks};
use serde::Serialize;

use super::context::Context;
use super::import::import_transcripts;
use super::model::fetch_and_test;
use crate::hosts::{self, Change, Goal, Receipts};
use crate::{cli, hook, output};

#[derive(Serialize)]
struct Planned {
    host: Host,
    path: PathBuf,
    changes: Vec<String>,
    /// Why the file is left alone.
    problem: Option<String>,
}

fn describe(plan: &[Planned]) -> String {
    let of_file = |Planned { host, path, changes, problem }: &Planned| {
        let lines = match problem {
            Some(problem) => vec![format!("left alone, because {problem}")],
            None if changes.is_empty() => vec!["nothing to change".into()],
            None => changes.clone(),
        };
        let lines = [format!("{host}: {}", path.display())].into_iter().chain(lines);
        lines.map(|line| output::escape_controls(&line)).collect::<Vec<_>>().join("\n  ")
    };
    plan.iter().map(of_file).collect::<Vec<_>>().join("\n")
}

/// Prints a step's outcome. With `--json`, standard output has only JSON.
fn say(context: &Context, line: &str) -> Result<()> {
    if !context.json {
        return output::print(&output::escape_controls(line));
    }
    output::note(line);
    Ok(())
}

fn ask(question: &str) -> Result<bool> {
    Ok(output::can_ask()
        && dialoguer::Confirm::new().with_prompt(question).default(true).wait_for_newline(true).interact()?)
}

fn choose_hosts(flags: &cli::Setup, home: &Path) -> Result<Vec<Host>> {
    let is_chosen = |host: &Host| {
        if flags.hosts.is_empty() { host.is_installed(home) } else { flags.hosts.contains(host) }
    };
    let hosts: Vec<Host> = Host::ALL.iter().copied().filter(is_chosen).collect();
    ensure!(
        !hosts.is_empty() || flags.remove,
        "no host is installed; name one of these: {}",
        Host::WORDS.join(", ")
    );
    Ok(hosts)
}

/// Shows the changes, asks, and makes them. Returns the hosts whose files were left alone.
fn change_files(context: &Context, flags: &cli::Setup, hosts: &[Host], goal: Goal<'_>) -> Result<Vec<Host>> {
    let (home, mut receipts) = (hosts::home()?, Receipts::load(&context.settings)?);
    let mut files: Vec<SettingsFile> = hosts.iter().flat_map(|&host| SettingsFile::of(host, &home)).collect();
    let plan_one = |file: &SettingsFile| {
        let lines = Change::plan(file, goal, &receipts).map(|change| change.lines().to_vec());
        let problem = lines.as_ref().err().map(|error| format!("{error:#}"));
        Planned { host: file.host, path: file.path.clone(), changes: lines.unwrap_or_default(), problem }
    };
    let plan: Vec<Planned> = files.iter().map(plan_one).collect();
    context.show(&serde_json::json!({"files": plan}), |_| Ok(describe(&plan)))?;
    let mut failed: Vec<Host> = plan.iter().filter(|it| it.problem.is_some()).map(|it| it.host).collect();
    files.retain(|file| plan.iter().any(|it| it.path == file.path && !it.changes.is_empty()));
    if files.is_empty() || flags.dry_run {
        return Ok(failed);
    }
    ensure!(flags.yes || output::can_ask(), "nothing was changed; add --yes to go ahead");
    ensure!(flags.yes || ask("Make these changes?")?, "nothing was changed");
    // The file that a folder was created for goes last, so that the folder is empty by then.
    if flags.remove {
        files.reverse();
    }
    for file in &files {
        // A running host may have written the file while the user read the plan.
        if let Err(error) = Change::plan(file, goal, &receipts).and_then(|change| change.make(&mut receipts))
        {
            output::note(&format!("cannot change {}: {error:#}", file.path.display()));
            failed.push(file.host);
        }
    }
    Ok(failed)
}

async fn fetch_model(context: &Context) -> Result<()> {
    let config = context.settings.embedding.clone();
    if let Err(error) = tokio::task::spawn_blocking(|| fetch_and_test(config)).await? {
        say(
            context,
            &format!("Recall is by keyword only for now, because the model cannot be used: {error:#}"),
        )?;
    }
    Ok(())
}

async fn offer_import(context: &Context, flags: &cli::Setup, hosts: &[Host], home: &Path) -> Result<()> {
    let has_entries = |folder: &PathBuf| folder.read_dir().is_ok_and(|mut entries| entries.next().is_some());
    let folders: Vec<PathBuf> =
        hosts.iter().filter_map(|host| host.transcripts(home)).filter(has_entries).collect();
    if folders.is_empty() || flags.no_import {
        return Ok(());
    }
    let names = output::escape_controls(
        &folders.iter().map(|it| output::shell_quoted(it)).collect::<Vec<_>>().join(" "),
    );
    if !flags.yes && !ask(&format!("Import your past conversations from {names}?"))? {
        return say(
            context,
            &format!("To import your past conversations later, run: memoryd import {names}"),
        );
    }
    import_transcripts(context, &folders).await?.lines().try_for_each(|line| say(context, line))
}

fn left_for_user(context: &Context, hosts: &[Host], home: &Path) -> Vec<String> {
    let contents = |host| -> Result<Vec<_>> {
        let read = |file: &SettingsFile| file.read(&hosts::read(&file.path)?.unwrap_or_default());
        SettingsFile::of(host, home).iter().map(read).collect()
    };
    let blocked =
        hosts.iter().filter_map(|&host| Some((host, what_blocks_hooks(host, &contents(host).ok()?)?)));
    let mut steps: Vec<String> =
        blocked.map(|(host, (problem, fix))| format!("{host}: {problem}; {fix}")).collect();
    steps.push("Restart any host that is running".into());
    if context.settings.engine.require_token {
        steps.push(
            "Set MEMORYD_TOKEN for each host and its MCP server, since the daemon requires a token".into(),
        );
    }
    steps.push("Keep a copy of the key, without which the store cannot be opened; `memoryd config` shows where it is".into());
    steps
}

async fn finish(context: &Context, flags: &cli::Setup, hosts: &[Host], program: &Program) -> Result<()> {
    let home = hosts::home()?;
    fetch_model(context).await?;
    offer_import(context, flags, hosts, &home).await?;
    let tested =
        round_trip::run(context, program, hosts, &home).await.context("the test of the set-up failed")?;
    say(context, tested)?;
    say(context, "Left for you:")?;
    left_for_user(context, hosts, &home).iter().try_for_each(|step| say(context, &format!("  {step}.")))
}

pub async fn run(context: &Context, flags: cli::Setup) -> Result<()> {
    let mut hosts = choose_hosts(&flags, &hosts::home()?)?;
    let program = (!flags.remove).then(|| hosts::program(&context.settings)).transpose()?;
    let mut failed = change_files(context, &flags, &hosts, program.as_ref().map_or(Goal::Remove, Goal::Add))?;
    hosts.retain(|host| !failed.contains(host));
    match &program {
        _ if flags.dry_run => say(context, "Nothing was changed, since this is a dry run")?,
        _ if !failed.is_empty() && hosts.is_empty() => {}
        Some(program) => {
            hook::clear_failures()?;
            finish(context, &flags, &hosts, program).await?;
        }
        None => {
            say(context, "These hosts no longer run the entries that `setup` added. Your memories are kept")?
        }
    }
    failed.dedup();
    let names: Vec<_> = failed.iter().map(|host| host.as_str()).collect();
    ensure!(
        failed.is_empty(),
        "a file of {} was left alone; correct it, and run this again",
        names.join(" and ")
    );
    Ok(())
}
