//! The hosts, and where each keeps its files.

use std::env;
use std::path::{Path, PathBuf};

use memoryd_protocol::text_enum;

text_enum! {
    pub enum Host {
        ClaudeCode = "claude-code",
        Codex = "codex",
        Gemini = "gemini",
        Cursor = "cursor",
        Opencode = "opencode",
        ClaudeDesktop = "claude-desktop",
        Vscode = "vscode",
    }
}

pub(crate) fn path_variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|path| !path.is_empty()).map(Into::into)
}

impl Host {
    pub const WITH_HOOKS: &[&str] = &["claude-code", "codex", "gemini", "cursor"];

    /// Returns the folder of the user's own settings.
    pub fn folder(self, home: &Path) -> PathBuf {
        let named_or = |variable, usual| path_variable(variable).unwrap_or_else(|| home.join(usual));
        let config = named_or("XDG_CONFIG_HOME", ".config");
        let of_applications =
            if cfg!(target_os = "macos") { home.join("Library/Application Support") } else { config.clone() };
        match self {
            Self::ClaudeCode => named_or("CLAUDE_CONFIG_DIR", ".claude"),
            Self::Codex => named_or("CODEX_HOME", ".codex"),
            Self::Gemini => named_or("GEMINI_CLI_HOME", "").join(".gemini"),
            Self::Cursor => home.join(".cursor"),
            Self::Opencode => config.join("opencode"),
            Self::ClaudeDesktop => of_applications.join("Claude"),
            Self::Vscode => of_applications.join("Code/User"),
        }
    }

    /// Whether the host has settings here, or a program on the `PATH`.
    pub fn is_installed(self, home: &Path) -> bool {
        let programs: &[&str] = match self {
            Self::ClaudeCode => &["claude"],
            Self::Cursor => &["cursor", "cursor-agent"],
            // The terminal of a remote window has a `code` too, and its settings are on another machine.
            Self::Vscode => &[],
            _ => &[self.as_str()],
        };
        let path = env::var_os("PATH").unwrap_or_default();
        self.folder(home).is_dir()
            || env::split_paths(&path).any(|folder| programs.iter().any(|name| folder.join(name).is_file()))
    }

    /// Returns the folder of the transcripts, if `import` reads this host's.
    pub fn transcripts(self, home: &Path) -> Option<PathBuf> {
        let name = match self {
            Self::ClaudeCode => "projects",
            Self::Codex => "sessions",
            Self::Gemini => "tmp",
            _ => return None,
        };
        Some(self.folder(home).join(name))
    }

    pub fn has_hooks(self) -> bool {
        Self::WITH_HOOKS.contains(&self.as_str())
    }
}
