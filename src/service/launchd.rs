//! The LaunchAgent, as `launchd/` has it but for this machine's paths.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use plist::{Dictionary, Value};

use super::{Plan, call};

const AGENT: &str = include_str!("../../launchd/memoryd.plist");
const VARIABLES: &str = "EnvironmentVariables";

pub fn file() -> Result<PathBuf> {
    Ok(etcetera::home_dir()?.join("Library/LaunchAgents/memoryd.plist"))
}

fn parse(text: &str) -> Option<Dictionary> {
    Value::from_reader_xml(text.as_bytes()).ok()?.into_dictionary()
}

pub fn render(plan: &Plan) -> Result<String> {
    ensure!(plan.credential.is_none(), "launchd has no credentials; set `key_command` to use the keychain");
    let mut agent = parse(AGENT).context("the agent's template is not a dictionary")?;
    let program = agent.get_mut("ProgramArguments").and_then(|it| it.as_array_mut()?.first_mut());
    *program.context("the agent's template names no program")? = plan.binary.clone().into();
    agent.insert(VARIABLES.into(), plan.variables.iter().cloned().collect::<Dictionary>().into());
    let mut bytes = Vec::new();
    Value::from(agent).to_writer_xml(&mut bytes)?;
    Ok(String::from_utf8(bytes)? + "\n")
}

pub fn is_for(agent: &str, home: Option<&str>) -> bool {
    parse(agent).is_some_and(|agent| {
        agent.get(VARIABLES).and_then(|it| it.as_dictionary()?.get("MEMORYD_HOME")?.as_string()) == home
    })
}

pub fn program_and_socket(agent: &str) -> Option<(String, String)> {
    let agent = parse(agent)?;
    let program = agent.get("ProgramArguments")?.as_array()?.first()?.as_string()?;
    Some((program.into(), agent.get(VARIABLES)?.as_dictionary()?.get("MEMORYD_SOCKET")?.as_string()?.into()))
}

fn domain() -> String {
    format!("gui/{}", rustix::process::getuid().as_raw())
}

pub fn enable() -> Result<()> {
    // It fails if no earlier one is loaded.
    disable().ok();
    call("launchctl", &["bootstrap", &domain(), &file()?.to_string_lossy()])
}

pub fn check_enabled() -> Result<()> {
    call("launchctl", &["print", &format!("{}/memoryd", domain())])
}

pub fn disable() -> Result<()> {
    call("launchctl", &["bootout", &format!("{}/memoryd", domain())])
}

pub fn start() -> Result<()> {
    call("launchctl", &["kickstart", &format!("{}/memoryd", domain())])
}
