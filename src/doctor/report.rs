//! The findings of `memoryd doctor`, and how they are printed.

use serde::Serialize;

use crate::output;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Ok,
    Warning,
    Fault,
    /// Another fault prevented this check.
    Unchecked,
}

#[derive(Serialize)]
pub struct Finding {
    pub check: &'static str,
    pub verdict: Verdict,
    detail: String,
    #[serde(rename = "mend")]
    fix: Option<String>,
}

#[derive(Default, Serialize)]
pub struct Report {
    pub findings: Vec<Finding>,
}

impl Report {
    pub fn add(
        &mut self,
        check: &'static str,
        verdict: Verdict,
        detail: impl std::fmt::Display,
        fix: Option<&str>,
    ) {
        self.findings.push(Finding {
            check,
            verdict,
            detail: format!("{detail:#}"),
            fix: fix.map(Into::into),
        });
    }

    pub fn ok(&mut self, check: &'static str, detail: impl std::fmt::Display) {
        self.add(check, Verdict::Ok, detail, None);
    }

    pub fn warn(&mut self, check: &'static str, detail: impl std::fmt::Display, fix: &str) {
        self.add(check, Verdict::Warning, detail, Some(fix));
    }

    pub fn fault(&mut self, check: &'static str, detail: impl std::fmt::Display, fix: &str) {
        self.add(check, Verdict::Fault, detail, Some(fix));
    }

    pub fn has(&self, check: &str) -> bool {
        self.findings.iter().any(|finding| finding.check == check)
    }

    pub fn describe(&self) -> String {
        let heading = |finding: &Finding| match finding.verdict {
            Verdict::Ok => format!("ok       {}", finding.check),
            Verdict::Warning => format!("warning  {}", finding.check),
            Verdict::Fault => format!("FAULT    {}", finding.check),
            Verdict::Unchecked => format!("-        {}", finding.check),
        };
        let headings: Vec<_> = self.findings.iter().map(heading).collect();
        output::table(headings.iter().zip(&self.findings).map(|(heading, Finding { detail, fix, .. })| {
            (&**heading, fix.as_ref().map_or(detail.clone(), |fix| format!("{detail}\nTo fix: {fix}")))
        }))
    }
}
