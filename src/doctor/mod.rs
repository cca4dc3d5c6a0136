//! `memoryd doctor` finds problems and says how to fix them. It starts no daemon and creates no key.
//!
//! If a daemon is running, the checks query it. Otherwise they try each step of a start.

mod advice;
mod folders;
mod hosts;
mod machine;
mod report;
mod running;
mod stopped;

use anyhow::{Result, ensure};

pub use self::advice::{FIX_LANGUAGE, NOT_ENGLISH};
use self::report::{Report, Verdict};
use crate::global_flags::GlobalFlags;
use crate::output;
use crate::settings::Settings;

const CHECKS: [&str; 8] =
    ["settings", "socket", "permissions", "disk", "key", "backends", "model", "service"];

async fn run_checks(flags: &GlobalFlags, report: &mut Report) {
    let settings = match Settings::read(flags) {
        Ok(settings) => settings,
        Err(error) => {
            return report.fault("settings", error, "correct that setting or remove it, and run this again");
        }
    };
    folders::check(&settings, report);
    machine::check_permissions(&settings, report);
    machine::check_disk(&settings, report);
    machine::check_service(&settings, report);
    hosts::check(&settings, report);
    match machine::check_socket(&settings, report).await {
        Some(client) => running::check(&settings, &client, report).await,
        None => stopped::check(&settings, report).await,
    }
    if !report.has("settings") {
        let how = if settings.file.exists() { "" } else { " does not exist, so the defaults apply" };
        report.ok("settings", format!("{}{how}", settings.file.display()));
    }
}

pub async fn run(flags: &GlobalFlags) -> Result<()> {
    let mut report = Report::default();
    run_checks(flags, &mut report).await;
    for check in CHECKS {
        if !report.has(check) {
            report.add(check, Verdict::Unchecked, "not checked; fix the other faults first", None);
        }
    }
    report
        .findings
        .sort_by_key(|it| CHECKS.iter().position(|&check| check == it.check).unwrap_or(CHECKS.len()));
    output::print(&if flags.json { output::json_text(&report)? } else { report.describe() })?;
    let faults = report.findings.iter().filter(|finding| finding.verdict == Verdict::Fault).count();
    ensure!(faults == 0, "found {faults} {}", if faults == 1 { "fault" } else { "faults" });
    Ok(())
}
