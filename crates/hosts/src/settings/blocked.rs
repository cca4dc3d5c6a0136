//! Finds the settings that keep a host from running hooks that are set up.

use serde_json::Value;

use super::hooks;
use crate::host::Host;

/// Codex records each hook that the user has trusted under the key `FILE:EVENT:GROUP:HOOK`.
fn is_trusted(config: &Value, pointer: &str) -> bool {
    let place = pointer.replace("/hooks/", ":").replace('/', ":").to_lowercase();
    let mut entries = config["hooks"]["state"].as_object().into_iter().flatten();
    entries.any(|(key, state)| {
        key.replace('_', "").ends_with(&format!("hooks.json{place}"))
            && state["trusted_hash"].is_string()
            && state["enabled"] != false
    })
}

/// Returns the problem and its fix. `contents` are the settings in the host's files, in their order.
pub fn what_blocks_hooks(host: Host, contents: &[Value]) -> Option<(&'static str, &'static str)> {
    let is_set = |pointer, value: bool| contents.iter().any(|it| it.pointer(pointer) == Some(&value.into()));
    match (host, contents) {
        (Host::ClaudeCode, _) if is_set("/disableAllHooks", true) => {
            Some(("all hooks are turned off", "remove `disableAllHooks` from Claude Code's settings"))
        }
        (Host::Gemini, _) if is_set("/hooksConfig/enabled", false) => {
            Some(("all hooks are turned off", "remove `hooksConfig.enabled` from Gemini CLI's settings"))
        }
        (Host::Codex, _) if is_set("/features/hooks", false) => {
            Some(("all hooks are turned off", "remove `features.hooks` from Codex's config.toml"))
        }
        (Host::Codex, [config, file])
            if !hooks::entries(host, file).iter().all(|(it, _)| is_trusted(config, it)) =>
        {
            Some((
                "Codex skips the hooks until you trust them",
                "start Codex, type /hooks, and trust memoryd's hooks",
            ))
        }
        _ => None,
    }
}
