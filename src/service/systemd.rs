//! The user units: the files in `systemd/`, with this machine's paths.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use memoryd_client::folders::xdg_variable;

use super::command::run;
use super::spec::{Installed, ServiceSpec};
use crate::settings::{CREDENTIAL, usual_runtime_folder};

const UNITS: [&str; 2] = ["memoryd.service", "memoryd.socket"];
const SERVICE: &str = include_str!("../../systemd/memoryd.service");
const SOCKET: &str = include_str!("../../systemd/memoryd.socket");
/// Before this version, a user's manager cannot decrypt credentials.
const DECRYPTS_SINCE: u32 = 258;

/// New units go under the home folder, where processes without `XDG_CONFIG_HOME` find them too.
fn folder() -> Result<PathBuf> {
    let named = xdg_variable("XDG_CONFIG_HOME").map(|base| base.join("systemd/user"));
    let usual = std::env::home_dir().context("there is no home folder")?.join(".config/systemd/user");
    Ok(named
        .filter(|folder| folder.join(UNITS[0]).is_file() && !folder.join(UNITS[0]).is_symlink())
        .unwrap_or(usual))
}

pub fn files() -> Result<Vec<PathBuf>> {
    let folder = folder()?;
    Ok(UNITS.map(|unit| folder.join(unit)).into())
}

fn without_specifiers(text: &str) -> String {
    text.replace('%', "%%")
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", without_specifiers(text).replace('\\', "\\\\").replace('"', "\\\""))
}

fn unquoted(text: &str) -> String {
    let inner = text.strip_prefix('"').and_then(|text| text.strip_suffix('"')).unwrap_or(text);
    inner.replace("\\\"", "\"").replace("\\\\", "\\").replace("%%", "%")
}

fn environment_line(name: &str, value: &str) -> String {
    format!("Environment={}\n", quoted(&format!("{name}={value}")))
}

/// Returns `unit` with `lines` in place of the one that starts with `start`.
fn replaced(unit: &str, start: &str, lines: &str) -> String {
    unit.split_inclusive('\n').map(|line| if line.starts_with(start) { lines } else { line }).collect()
}

pub fn render(spec: &ServiceSpec) -> Result<Vec<String>> {
    ensure!(
        !spec.binary.contains(['"', '\'', '\\']),
        "systemd runs no program with a quote or a backslash in its path; move {}",
        spec.binary
    );
    let mut lines = format!("ExecStart={} serve\n", quoted(&spec.binary));
    lines.extend(spec.variables.iter().map(|(name, value)| environment_line(name, value)));
    if let Some(path) = spec.credential.clone().or_else(installed_credential) {
        let is_encrypted = path.ends_with(".cred");
        if is_encrypted {
            check_can_decrypt()?;
        }
        let setting = if is_encrypted { "LoadCredentialEncrypted" } else { "LoadCredential" };
        lines += &format!("{setting}={CREDENTIAL}:{}\n", without_specifiers(&path));
    }
    let listen = format!("ListenStream={}\n", without_specifiers(&spec.socket));
    Ok(vec![replaced(SERVICE, "ExecStart=", &lines), replaced(SOCKET, "ListenStream=", &listen)])
}

/// Installing again keeps the key's credential, as long as its file exists.
fn installed_credential() -> Option<String> {
    let unit = std::fs::read_to_string(files().ok()?.first()?).ok()?;
    let line = unit.lines().find(|line| line.starts_with("LoadCredential"))?;
    let (_, path) = line.split_once(&format!("={CREDENTIAL}:"))?;
    Some(path.replace("%%", "%")).filter(|path| Path::new(path).exists())
}

fn check_can_decrypt() -> Result<()> {
    let printed = systemctl(&["--version"]).unwrap_or_default();
    let digits = printed.split(|c: char| !c.is_ascii_digit()).find(|digits| !digits.is_empty());
    match digits.and_then(|digits| digits.parse::<u32>().ok()) {
        Some(version) if version < DECRYPTS_SINCE => bail!(
            "systemd {version} cannot decrypt a credential for a user's service, which needs version \
             {DECRYPTS_SINCE}; give a plain key file, or set `key_command` in config.toml"
        ),
        _ => Ok(()),
    }
}

/// Reads the settings that [`render`] writes.
pub fn installed() -> Result<Installed> {
    let files = files()?;
    let mut units = std::fs::read_to_string(&files[0]).with_context(|| files[0].display().to_string())?;
    units += &std::fs::read_to_string(&files[1]).unwrap_or_default();
    let values = |name: &'static str| units.lines().filter_map(move |line| line.strip_prefix(name));
    let variable = |value: &str| unquoted(value).split_once('=').map(|(name, it)| (name.into(), it.into()));
    Ok(Installed {
        program: values("ExecStart=").find_map(|command| Some(unquoted(command.rsplit_once(" serve")?.0))),
        socket: values("ListenStream=").next().map(|path| path.replace("%%", "%")),
        variables: values("Environment=").filter_map(variable).collect(),
    })
}

/// `systemctl` finds the user's manager through `XDG_RUNTIME_DIR`, which cron and MCP hosts do not pass.
fn systemctl(arguments: &[&str]) -> Result<String> {
    let runtime = xdg_variable("XDG_RUNTIME_DIR").filter(|folder| folder.join("systemd").is_dir());
    let mut command = Command::new("systemctl");
    run(command
        .arg("--user")
        .args(arguments)
        .env("XDG_RUNTIME_DIR", runtime.unwrap_or_else(usual_runtime_folder)))
}

pub fn is_running() -> bool {
    systemctl(&["show", "--property=Version"]).is_ok()
}

/// A unit that has hit its start limit refuses to start until it is reset. This fails for one that is not loaded.
fn reset_start_limit() {
    systemctl(&["reset-failed", UNITS[0], UNITS[1]]).ok();
}

pub fn enable() -> Result<()> {
    // A manager with an `XDG_CONFIG_HOME` of its own does not look under the home folder.
    let searched = systemctl(&["show", "--property=UnitPath", "--value"])?;
    if !searched.trim().is_empty() && !searched.contains(&*folder()?.to_string_lossy()) {
        for file in files()? {
            systemctl(&["link", &file.to_string_lossy()])?;
        }
    }
    systemctl(&["daemon-reload"])?;
    systemctl(&["enable", UNITS[0], UNITS[1]])?;
    reset_start_limit();
    systemctl(&["restart", UNITS[1], UNITS[0]]).map(drop)
}

pub fn check_enabled() -> Result<()> {
    systemctl(&["is-enabled", UNITS[0]]).map(drop)
}

pub fn disable() -> Result<()> {
    systemctl(&["disable", "--now", UNITS[1], UNITS[0]]).map(drop)
}

pub fn start() -> Result<()> {
    reset_start_limit();
    systemctl(&["start", UNITS[0]]).map(drop)
}
