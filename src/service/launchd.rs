//! The LaunchAgent: the file in `launchd/`, with this machine's paths.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use plist::{Dictionary, Value};

use super::command::run;
use super::spec::{Installed, STORE_VARIABLES, ServiceSpec};

const AGENT: &str = include_str!("../../launchd/memoryd.plist");
const ARGUMENTS: &str = "ProgramArguments";
const VARIABLES: &str = "EnvironmentVariables";

pub fn file() -> Result<PathBuf> {
    Ok(std::env::home_dir().context("there is no home folder")?.join("Library/LaunchAgents/memoryd.plist"))
}

/// Reads the installed agent, which Apple's tools may have saved as a binary property list.
fn read_installed() -> Result<Dictionary> {
    let file = file()?;
    let agent = Value::from_file(&file).ok().and_then(Value::into_dictionary);
    agent.with_context(|| format!("{} is not a readable property list; correct or remove it", file.display()))
}

fn variables_of(agent: &Dictionary) -> Dictionary {
    agent.get(VARIABLES).and_then(Value::as_dictionary).cloned().unwrap_or_default()
}

/// Renders the agent. Variables that the user added to an installed agent, often secrets, are kept.
pub fn render(spec: &ServiceSpec) -> Result<String> {
    ensure!(spec.credential.is_none(), "launchd has no credentials; set `key_command` to use the keychain");
    let mut variables = if file()?.exists() { variables_of(&read_installed()?) } else { Dictionary::new() };
    variables.retain(|name, _| !STORE_VARIABLES.contains(&name.as_str()));
    for (name, value) in &spec.variables {
        variables.insert(name.to_string(), value.clone().into());
    }
    let agent = Value::from_reader_xml(AGENT.as_bytes())?.into_dictionary();
    let mut agent = agent.context("the agent's template is not a dictionary")?;
    let program = agent.get_mut(ARGUMENTS).and_then(|it| it.as_array_mut()?.first_mut());
    *program.context("the agent's template names no program")? = spec.binary.clone().into();
    agent.insert(VARIABLES.into(), variables.into());
    let mut bytes = Vec::new();
    Value::from(agent).to_writer_xml(&mut bytes)?;
    Ok(String::from_utf8(bytes)? + "\n")
}

pub fn installed() -> Result<Installed> {
    let agent = read_installed()?;
    let program = agent.get(ARGUMENTS).and_then(|it| it.as_array()?.first()?.as_string()).map(Into::into);
    let variables = variables_of(&agent).into_iter().filter_map(|(name, it)| Some((name, it.into_string()?)));
    let installed = Installed { program, socket: None, variables: variables.collect() };
    Ok(Installed { socket: installed.variable("MEMORYD_SOCKET").map(Into::into), ..installed })
}

fn launchctl(arguments: &[&str]) -> Result<()> {
    run(Command::new("launchctl").args(arguments)).map(drop)
}

fn domain() -> String {
    format!("gui/{}", rustix::process::getuid().as_raw())
}

fn service() -> String {
    format!("{}/memoryd", domain())
}

pub fn is_running() -> bool {
    launchctl(&["print", &domain()]).is_ok()
}

pub fn enable() -> Result<()> {
    // This fails if no earlier agent is loaded.
    disable().ok();
    launchctl(&["bootstrap", &domain(), &file()?.to_string_lossy()])
}

pub fn check_enabled() -> Result<()> {
    launchctl(&["print", &service()])
}

pub fn disable() -> Result<()> {
    launchctl(&["bootout", &service()])
}

pub fn start() -> Result<()> {
    launchctl(&["kickstart", &service()])
}
