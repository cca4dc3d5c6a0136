//! `memoryd doctor`: finds what is wrong, and says how to mend it. It starts no daemon, and makes no key.
//!
//! Of a running daemon it asks. With none, it takes the steps of a start, one by one.

mod folders;
mod machine;
mod running;
mod stopped;

use anyhow::{Result, ensure};
use serde::Serialize;

use crate::cli::Global;
use crate::output;
use crate::settings::Settings;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Ok,
    Warning,
    Fault,
    /// A fault stands in its way.
    Unchecked,
}

#[derive(Serialize)]
struct Finding {
    check: &'static str,
    verdict: Verdict,
    detail: String,
    mend: Option<String>,
}

#[derive(Default, Serialize)]
struct Report {
    findings: Vec<Finding>,
}

impl Report {
    fn add(
        &mut self,
        check: &'static str,
        verdict: Verdict,
        detail: impl std::fmt::Display,
        mend: Option<&str>,
    ) {
        self.findings.push(Finding {
            check,
            verdict,
            detail: format!("{detail:#}"),
            mend: mend.map(Into::into),
        });
    }

    fn ok(&mut self, check: &'static str, detail: impl std::fmt::Display) {
        self.add(check, Verdict::Ok, detail, None);
    }

    fn warn(&mut self, check: &'static str, detail: impl std::fmt::Display, mend: &str) {
        self.add(check, Verdict::Warning, detail, Some(mend));
    }

    fn fault(&mut self, check: &'static str, detail: impl std::fmt::Display, mend: &str) {
        self.add(check, Verdict::Fault, detail, Some(mend));
    }

    fn has(&self, check: &str) -> bool {
        self.findings.iter().any(|finding| finding.check == check)
    }

    fn describe(&self) -> String {
        let heading = |finding: &Finding| match finding.verdict {
            Verdict::Ok => format!("ok       {}", finding.check),
            Verdict::Warning => format!("warning  {}", finding.check),
            Verdict::Fault => format!("FAULT    {}", finding.check),
            Verdict::Unchecked => format!("-        {}", finding.check),
        };
        let headings: Vec<_> = self.findings.iter().map(heading).collect();
        output::table(headings.iter().zip(&self.findings).map(|(heading, Finding { detail, mend, .. })| {
            (&**heading, mend.as_ref().map_or(detail.clone(), |mend| format!("{detail}\nTo mend: {mend}")))
        }))
    }
}

const CHECKS: [&str; 8] =
    ["settings", "socket", "permissions", "disk", "key", "backends", "model", "service"];

async fn examine(flags: &Global, report: &mut Report) {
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
    match machine::check_socket(&settings, report).await {
        Some(client) => running::check(&settings, &client, report).await,
        None => stopped::check(&settings, report).await,
    }
    if !report.has("settings") {
        let how = if settings.file.exists() { "" } else { " is not there, so the defaults hold" };
        report.ok("settings", format!("{}{how}", settings.file.display()));
    }
}

pub async fn run(flags: &Global) -> Result<()> {
    let mut report = Report::default();
    examine(flags, &mut report).await;
    for check in CHECKS {
        if !report.has(check) {
            report.add(check, Verdict::Unchecked, "not checked, until the rest is mended", None);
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
