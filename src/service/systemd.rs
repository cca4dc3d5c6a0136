//! The user units, as `systemd/` has them but for this machine's paths.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use etcetera::BaseStrategy;

use super::{Plan, call};
use crate::settings::CREDENTIAL;

const UNITS: [&str; 2] = ["memoryd.service", "memoryd.socket"];
const SERVICE: &str = include_str!("../../systemd/memoryd.service");
const SOCKET: &str = include_str!("../../systemd/memoryd.socket");

pub fn files() -> Result<Vec<PathBuf>> {
    let folder = etcetera::base_strategy::Xdg::new()?.config_dir().join("systemd/user");
    Ok(UNITS.map(|unit| folder.join(unit)).into())
}

fn without_specifiers(text: &str) -> String {
    text.replace('%', "%%")
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", without_specifiers(text).replace('\\', "\\\\").replace('"', "\\\""))
}

fn environment_line(name: &str, value: &str) -> String {
    format!("Environment={}\n", quoted(&format!("{name}={value}")))
}

/// `unit` with `lines` in place of the one that starts with `start`.
fn replaced(unit: &str, start: &str, lines: &str) -> String {
    unit.split_inclusive('\n').map(|line| if line.starts_with(start) { lines } else { line }).collect()
}

pub fn render(plan: &Plan) -> Result<Vec<String>> {
    ensure!(
        !plan.binary.contains(['"', '\'', '\\']),
        "systemd runs no program with a quote or a backslash in its path; move {}",
        plan.binary
    );
    let mut lines = format!("ExecStart={} serve\n", quoted(&plan.binary));
    lines.extend(plan.variables.iter().map(|(name, value)| environment_line(name, value)));
    lines.extend(plan.credential.iter().map(|path| {
        let setting = if path.ends_with(".cred") { "LoadCredentialEncrypted" } else { "LoadCredential" };
        format!("{setting}={CREDENTIAL}:{}\n", without_specifiers(path))
    }));
    let listen = format!("ListenStream={}\n", without_specifiers(&plan.socket));
    Ok(vec![replaced(SERVICE, "ExecStart=", &lines), replaced(SOCKET, "ListenStream=", &listen)])
}

pub fn is_for(service: &str, home: Option<&str>) -> bool {
    match home {
        Some(home) => service.contains(&environment_line("MEMORYD_HOME", home)),
        None => !service.contains("MEMORYD_HOME="),
    }
}

/// As [`render`] writes them.
pub fn program_and_socket(units: &str) -> Option<(String, String)> {
    let setting = |name| Some(units.lines().find_map(|line| line.strip_prefix(name))?.replace("%%", "%"));
    let command = setting("ExecStart=")?;
    Some((command.rsplit_once(" serve")?.0.trim_matches('"').into(), setting("ListenStream=")?))
}

fn systemctl(arguments: &[&str]) -> Result<()> {
    call("systemctl", &[&["--user"], arguments].concat())
}

pub fn enable() -> Result<()> {
    systemctl(&["daemon-reload"])?;
    systemctl(&["enable", UNITS[0], UNITS[1]])?;
    systemctl(&["restart", UNITS[1], UNITS[0]])
}

pub fn check_enabled() -> Result<()> {
    systemctl(&["is-enabled", UNITS[0]])
}

pub fn disable() -> Result<()> {
    systemctl(&["disable", "--now", UNITS[1], UNITS[0]])
}

pub fn start() -> Result<()> {
    systemctl(&["start", UNITS[0]])
}
