//! Finds each setting's value among the flags, the variables and the file.

use std::env;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Context, Result};

use super::file::File;

/// A setting's effective value, and where it came from.
#[derive(Clone, serde::Serialize)]
pub struct ResolvedSetting {
    pub name: String,
    pub value: String,
    /// `flag`, `variable`, `file` or `default`.
    pub source: &'static str,
}

impl ResolvedSetting {
    /// Whether a flag or a variable has set it.
    pub fn is_override(&self) -> bool {
        ["flag", "variable"].contains(&self.source)
    }

    /// Whether a running daemon keeps the value that it started with.
    pub fn needs_restart(&self) -> bool {
        let live = ["user", "memory_limit_mb", "gc_threshold", "require_token", "collect_figures"];
        let live_tables =
            ["agents.", "retention.", "compression.", "quota.", "backup.", "compact.", "alerts.", "sources."];
        !live.contains(&&*self.name) && !live_tables.iter().any(|table| self.name.starts_with(table))
    }
}

/// Finds each setting's value, and records where it came from.
pub struct Resolver {
    pub file: File,
    pub path: PathBuf,
    pub resolved: Vec<ResolvedSetting>,
}

impl Resolver {
    /// Resolves a setting that also has a flag and a variable of the same name.
    pub fn with_flag<T>(
        &mut self,
        name: &str,
        flag: &Option<String>,
        default: impl Display,
        parse: impl Fn(&str) -> Result<T>,
    ) -> Result<T> {
        let variable = format!("MEMORYD_{}", name.to_uppercase());
        let (value, source, place) = match (flag.clone(), env::var(&variable)) {
            (Some(value), _) => (value, "flag", format!("--{name}")),
            (None, Ok(value)) => (value, "variable", variable),
            (None, Err(env::VarError::NotPresent)) => return self.get(name, default, parse),
            (None, Err(error)) => return Err(error).context(variable),
        };
        self.file.take(name);
        self.record(name, value, source, &place, parse)
    }

    pub fn get<T>(
        &mut self,
        name: &str,
        default: impl Display,
        parse: impl Fn(&str) -> Result<T>,
    ) -> Result<T> {
        match self.file.take(name) {
            Some((value, line)) => self.record(
                name,
                value,
                "file",
                &format!("{}: line {line}: `{name}`", self.path.display()),
                parse,
            ),
            None => self.record(name, default.to_string(), "default", name, parse),
        }
    }

    fn record<T>(
        &mut self,
        name: &str,
        value: String,
        source: &'static str,
        place: &str,
        parse: impl Fn(&str) -> Result<T>,
    ) -> Result<T> {
        let parsed = parse(&value).with_context(|| place.to_owned())?;
        self.resolved.push(ResolvedSetting { name: name.into(), value, source });
        Ok(parsed)
    }

    pub fn number<T: FromStr + PartialOrd + Display>(
        &mut self,
        name: &str,
        default: T,
        range: RangeInclusive<T>,
    ) -> Result<T> {
        let hint = || format!("it must be a number from {} to {}", range.start(), range.end());
        self.get(name, default, |text| {
            text.trim().parse().ok().filter(|number| range.contains(number)).with_context(hint)
        })
    }

    pub fn boolean(&mut self, name: &str, default: bool) -> Result<bool> {
        self.get(name, default, |text| Ok(text.to_lowercase().parse()?))
    }

    /// Replaces the recorded text of a value that may hold a password.
    pub fn redact(&mut self, name: &str, shown: impl Display) {
        self.resolved.iter_mut().filter(|it| it.name == name).for_each(|it| it.value = shown.to_string());
    }

    pub fn source_of(&self, name: &str) -> Option<&ResolvedSetting> {
        self.resolved.iter().find(|setting| setting.name == name)
    }
}
