//! Finds each setting's value among the flags, the variables and the file.

use std::env;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Context, Result};

use super::file::File;

/// One setting as it is in force.
#[derive(Clone, serde::Serialize)]
pub struct InForce {
    pub name: String,
    pub value: String,
    /// `flag`, `variable`, `file` or `default`.
    pub source: &'static str,
}

impl InForce {
    /// Whether a flag or a variable has set it.
    pub fn is_asked(&self) -> bool {
        ["flag", "variable"].contains(&self.source)
    }

    /// Whether a running daemon keeps the value that it started with.
    pub fn needs_restart(&self) -> bool {
        let live = ["user", "memory_limit_mb", "gc_threshold", "require_token", "collect_figures"];
        let live_tables = ["retention.", "compression.", "quota.", "backup.", "compact.", "alerts."];
        !live.contains(&&*self.name) && !live_tables.iter().any(|table| self.name.starts_with(table))
    }
}

/// Finds each setting's value, and keeps a note of where it came from.
pub struct Resolver {
    pub file: File,
    pub path: PathBuf,
    pub in_force: Vec<InForce>,
}

impl Resolver {
    /// For a setting that also has a flag and a variable of the same name.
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
        self.note(name, value, source, &place, parse)
    }

    pub fn get<T>(
        &mut self,
        name: &str,
        default: impl Display,
        parse: impl Fn(&str) -> Result<T>,
    ) -> Result<T> {
        match self.file.take(name) {
            Some((value, line)) => self.note(
                name,
                value,
                "file",
                &format!("{}: line {line}: `{name}`", self.path.display()),
                parse,
            ),
            None => self.note(name, default.to_string(), "default", name, parse),
        }
    }

    fn note<T>(
        &mut self,
        name: &str,
        value: String,
        source: &'static str,
        place: &str,
        parse: impl Fn(&str) -> Result<T>,
    ) -> Result<T> {
        let parsed = parse(&value).with_context(|| place.to_owned())?;
        self.in_force.push(InForce { name: name.into(), value, source });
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

    pub fn switch(&mut self, name: &str, default: bool) -> Result<bool> {
        self.get(name, default, |text| Ok(text.to_lowercase().parse()?))
    }

    /// For a value that may hold a password.
    pub fn show_as(&mut self, name: &str, shown: impl Display) {
        self.in_force.iter_mut().filter(|it| it.name == name).for_each(|it| it.value = shown.to_string());
    }

    pub fn source_of(&self, name: &str) -> Option<&InForce> {
        self.in_force.iter().find(|setting| setting.name == name)
    }
}
