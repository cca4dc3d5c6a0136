//! The `memoryd` binary: commands, settings and wiring.
//!
//! `daemon` implements `memoryd serve`, `hook` is run by coding agents, and `doctor` works without a daemon. The
//! other commands are clients of the daemon, and are in `commands`.

mod backups;
mod cli;
mod commands;
mod connect;
mod daemon;
mod doctor;
mod files;
mod global_flags;
mod hook;
mod hosts;
mod lock;
mod output;
mod placement;
mod service;
mod settings;
mod shell;
mod time;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};

use crate::cli::{Cli, Command};
use crate::settings::Settings;

fn run(cli: Cli) -> Result<()> {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build();
    match cli.command {
        Command::Serve(serve) => daemon::serve(&cli.global, serve),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "memoryd", &mut script);
            Ok(io::stdout().write_all(&script)?)
        }
        Command::Mcp(mcp) => {
            anyhow::ensure!(cli.global.user.len() < 2, "this command takes one --user");
            commands::mcp::serve(cli.global, mcp)
        }
        Command::Hook { host } => {
            hook::run(cli.global, host);
            Ok(())
        }
        Command::Doctor => runtime()?.block_on(doctor::run(&cli.global)),
        Command::Client(command) => {
            let settings = Settings::load(&cli.global)?;
            if let Some(other) = settings::second_store(&settings.folders) {
                output::note(&format!(
                    "programs without XDG_DATA_HOME, such as MCP hosts, use a second store in {}; \
                     `memoryd doctor` says how to merge the two",
                    other.display()
                ));
            }
            let context = commands::Context { settings, json: cli.global.json, named_users: cli.global.user };
            runtime()?.block_on(commands::run(&context, command))
        }
    }
}

/// Prints help in full, or a usage error as one line like any other failure, and then exits.
fn exit_on_usage(error: &clap::Error) -> ! {
    if !error.use_stderr() || error.kind() == clap::error::ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand
    {
        error.exit();
    }
    let text = error.to_string();
    let paragraphs =
        text.split("\n\n").filter(|part| !part.starts_with("Usage:") && !part.starts_with("For more"));
    let lines: Vec<_> =
        paragraphs.map(|part| part.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    let problem = format!("{} (see --help)", lines.join("; ").trim_start_matches("error: "));
    let commands = Cli::command();
    if std::env::args_os()
        .skip(1)
        .find(|word| commands.find_subcommand(word).is_some())
        .is_some_and(|it| it == "hook")
    {
        hook::refuse(problem);
        std::process::exit(0);
    }
    output::note(&problem);
    std::process::exit(error.exit_code());
}

fn main() -> ExitCode {
    std::sync::LazyLock::force(&files::BINARY);
    match run(Cli::try_parse().unwrap_or_else(|error| exit_on_usage(&error))) {
        Ok(()) => ExitCode::SUCCESS,
        // The reader has closed the pipe because it has read enough, as in `memoryd list | head`.
        Err(error)
            if error.downcast_ref::<io::Error>().is_some_and(|io| io.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            output::note(&format!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}
