//! The AWS profile in `~/.aws`, as the AWS command line reads it.

use std::collections::HashMap;
use std::io::{ErrorKind, Read};
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use configparser::ini::Ini;
use object_store::aws::AwsCredential;
use serde::Deserialize;

use crate::shell::read_secret;

type Section = HashMap<String, Option<String>>;

/// A profile with one of these settings gets its keys from a service that only AWS's own tools can call.
const INDIRECT_SETTINGS: [&str; 3] = ["role_arn", "sso_session", "sso_start_url"];
const MAX_OUTPUT_BYTES: u64 = 1 << 20;

pub struct Profile {
    name: String,
    settings: Section,
    /// The section that the profile's `services` names.
    services: Section,
}

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Reads a file in `~/.aws`. Section names keep their case, and setting names become lower case.
fn read_sections(override_variable: &str, name: &str) -> Result<HashMap<String, Section>> {
    let usual = || std::env::home_dir().unwrap_or_default().join(".aws").join(name);
    let path = variable(override_variable).map_or_else(usual, PathBuf::from);
    let read = || {
        let text = match std::fs::File::open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
            file => std::io::read_to_string(memoryd_formats::decoded(file?))?,
        };
        let mut parser = Ini::new_cs();
        parser.set_multiline(true);
        // A secret key or a command may have a # or a ; in it.
        parser.set_inline_comment_symbols(Some(&[]));
        parser.read(text.replace("\r\n", "\n").replace('\r', "\n")).map_err(|problem| anyhow!(problem))
    };
    let sections = read().with_context(|| path.display().to_string())?.into_iter();
    let lower_case =
        |section: Section| section.into_iter().map(|(key, it)| (key.to_lowercase(), it)).collect();
    Ok(sections
        .map(|(name, it)| (name.split_whitespace().collect::<Vec<_>>().join(" "), lower_case(it)))
        .collect())
}

/// Removes the quotes around a value, and a comment after it.
fn bare_word(value: &str) -> &str {
    let value = value.trim();
    let commented =
        value.split_once(char::is_whitespace).filter(|(_, rest)| rest.trim_start().starts_with(['#', ';']));
    commented.map_or(value, |(word, _)| word).trim_matches(['"', '\''])
}

fn run_credential_process(command: &str) -> Result<AwsCredential> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Printed {
        access_key_id: String,
        secret_access_key: String,
        session_token: Option<String>,
    }

    let printed = read_secret(command, |output| serde_json::from_reader(output.take(MAX_OUTPUT_BYTES)).ok())?;
    let keys: Printed = printed.context("it did not print keys as JSON")?;
    Ok(AwsCredential {
        key_id: keys.access_key_id,
        secret_key: keys.secret_access_key,
        token: keys.session_token,
    })
}

impl Profile {
    /// Reads the profile that `AWS_PROFILE` names, which must exist, or else the default one.
    pub fn read() -> Result<Self> {
        let named = variable("AWS_PROFILE").or_else(|| variable("AWS_DEFAULT_PROFILE"));
        let name = named.clone().unwrap_or_else(|| "default".into());
        let mut config = read_sections("AWS_CONFIG_FILE", "config")?;
        let in_config = config.remove(&format!("profile {name}"));
        let in_config = in_config.or_else(|| config.remove("default").filter(|_| name == "default"));
        let in_credentials = read_sections("AWS_SHARED_CREDENTIALS_FILE", "credentials")?.remove(&name);
        let is_found = in_config.is_some() || in_credentials.is_some();
        ensure!(is_found || named.is_none(), "AWS_PROFILE names the profile {name}, which is not in ~/.aws");
        let settings: Section = in_config.into_iter().chain(in_credentials).flatten().collect();
        let services =
            settings.get("services").and_then(|it| config.remove(&format!("services {}", it.as_ref()?)));
        Ok(Self { name, settings, services: services.unwrap_or_default() })
    }

    fn line(&self, name: &str) -> Option<&str> {
        self.settings.get(name)?.as_deref().filter(|value| !value.is_empty())
    }

    /// Returns a setting that is one word.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.line(name).map(bare_word)
    }

    /// An endpoint for S3 alone is on an indented line under `s3 =`. It overrides the general endpoint.
    pub fn endpoint(&self) -> Option<&str> {
        let nested = [&self.services, &self.settings].into_iter().filter_map(|it| it.get("s3")?.as_deref());
        let mut settings = nested.flat_map(str::lines).filter_map(|line| line.split_once('='));
        let own = settings.find(|(name, _)| name.trim() == "endpoint_url");
        own.map(|(_, url)| bare_word(url)).or_else(|| self.get("endpoint_url"))
    }

    /// Returns `None` if the profile has no keys.
    pub fn credential(&self) -> Result<Option<AwsCredential>> {
        let name = &self.name;
        if let Some(setting) = INDIRECT_SETTINGS.into_iter().find(|setting| self.get(setting).is_some()) {
            bail!(
                "the AWS profile {name} has `{setting}`, which memoryd cannot follow; use a profile with \
                 `credential_process = aws configure export-credentials --profile {name}`"
            );
        }
        if let Some((key_id, secret_key)) =
            self.get("aws_access_key_id").zip(self.get("aws_secret_access_key"))
        {
            let token = self.get("aws_session_token").map(Into::into);
            return Ok(Some(AwsCredential { key_id: key_id.into(), secret_key: secret_key.into(), token }));
        }
        let printed = self.line("credential_process").map(run_credential_process).transpose();
        printed.with_context(|| format!("the `credential_process` of the AWS profile {name}"))
    }
}
