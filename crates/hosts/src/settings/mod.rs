//! Adds memoryd to a host's settings files, and takes it out again. It works on text, and touches no file.
//!
//! Start at [`SettingsFile`]. `json` edits a document in place, and `hooks`, `server` and `toml` say what goes in.

mod blocked;
mod edit;
mod hooks;
mod json;
mod program;
mod server;
mod toml;

use std::path::{Path, PathBuf};

use anyhow::Result;

pub use self::blocked::what_blocks_hooks;
pub use self::edit::{Edit, Existing};
use self::json::Document;
pub use self::program::Program;
use crate::host::{Host, path_variable};

pub struct SettingsFile {
    pub host: Host,
    pub path: PathBuf,
    /// The setting that lists the MCP servers, if this file has them.
    servers: Option<&'static str>,
    has_hooks: bool,
}

impl SettingsFile {
    pub fn of(host: Host, home: &Path) -> Vec<Self> {
        let folder = host.folder(home);
        let file = |name, servers, has_hooks| Self { host, path: folder.join(name), servers, has_hooks };
        match host {
            Host::ClaudeCode => {
                let path = path_variable("CLAUDE_CONFIG_DIR").unwrap_or(home.into()).join(".claude.json");
                vec![Self { path, ..file("", Some("mcpServers"), false) }, file("settings.json", None, true)]
            }
            Host::Codex => {
                vec![file("config.toml", Some(toml::SERVERS), false), file("hooks.json", None, true)]
            }
            Host::Gemini => vec![file("settings.json", Some("mcpServers"), true)],
            Host::Cursor => vec![file("mcp.json", Some("mcpServers"), false), file("hooks.json", None, true)],
            Host::Opencode if folder.join("opencode.jsonc").exists() => {
                vec![file("opencode.jsonc", Some("mcp"), false)]
            }
            Host::Opencode => vec![file("opencode.json", Some("mcp"), false)],
            Host::ClaudeDesktop => vec![file("claude_desktop_config.json", Some("mcpServers"), false)],
            Host::Vscode => vec![file("mcp.json", Some("servers"), false)],
        }
    }

    fn is_toml(&self) -> bool {
        self.servers == Some(toml::SERVERS)
    }

    /// Returns the file's settings as JSON.
    pub fn read(&self, text: &str) -> Result<serde_json::Value> {
        if self.is_toml() { toml::read(text) } else { Ok(Document::parse(text)?.value) }
    }

    /// Notes what a removal must keep. `text` is `None` if the file does not exist.
    pub fn existing(&self, text: Option<&str>) -> Result<Existing> {
        let Some(text) = text else { return Ok(Existing::new()) };
        let mut pointers = vec![String::new()];
        pointers
            .extend(self.servers.into_iter().flat_map(|list| [format!("/{list}"), server::pointer(list)]));
        pointers.extend(if self.has_hooks { hooks::pointers(self.host) } else { Vec::new() });
        let settings = self.read(text)?;
        Ok(pointers.into_iter().filter(|pointer| settings.pointer(pointer).is_some()).collect())
    }

    /// Returns the commands in the file that run memoryd, each as its words.
    pub fn commands(&self, text: &str) -> Result<Vec<Vec<String>>> {
        let settings = self.read(text)?;
        let servers = self.servers.into_iter().flat_map(|list| server::commands(&settings[list]));
        let hooks = if self.has_hooks { hooks::entries(self.host, &settings) } else { Vec::new() };
        Ok(servers.chain(hooks.into_iter().map(|(_, words)| words)).collect())
    }

    pub fn add(&self, text: &str, program: &Program, existing: &Existing) -> Result<Edit> {
        if self.is_toml() {
            return toml::add(text, program, existing);
        }
        let (mut document, mut changes) = (Document::parse(text)?, Vec::new());
        if let Some(list) = self.servers {
            changes.extend(server::add(self.host, &mut document, list, program, existing)?);
        }
        if self.has_hooks {
            changes.extend(hooks::add(self.host, &mut document, program)?);
        }
        Ok(Edit { text: document.into_text(), changes })
    }

    pub fn remove(&self, text: &str, existing: &Existing) -> Result<Edit> {
        if self.is_toml() {
            return toml::remove(text, existing);
        }
        let (mut document, mut changes) = (Document::parse(text)?, Vec::new());
        if self.has_hooks {
            changes.extend(hooks::remove(self.host, &mut document, existing)?);
        }
        if let Some(list) = self.servers {
            changes.extend(server::remove(&mut document, list, existing)?);
        }
        Ok(Edit { text: document.into_text(), changes })
    }
}
