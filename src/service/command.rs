//! Runs a service manager's command.

use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

/// Returns the command's standard output. An error quotes everything that it printed.
pub fn run(command: &mut Command) -> Result<String> {
    let words = [command.get_program()].into_iter().chain(command.get_args());
    let line = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
    let output = command.stdin(Stdio::null()).output().with_context(|| format!("`{line}`"))?;
    let printed = String::from_utf8_lossy(&output.stdout).into_owned();
    let all = format!("{}{printed}", String::from_utf8_lossy(&output.stderr));
    ensure!(output.status.success(), "`{line}` failed: {}", all.trim());
    Ok(printed)
}
