//! Finds the files that a tool call edits.

use serde_json::Value;

pub const CLAUDE_TOOLS: &str = "Edit|MultiEdit|NotebookEdit|Write";
pub const CODEX_TOOLS: &str = "apply_patch";
pub const GEMINI_TOOLS: &str = "replace|write_file";
const PATCH_HEADERS: [&str; 4] =
    ["*** Add File: ", "*** Update File: ", "*** Delete File: ", "*** Move to: "];

pub fn edited_files(tool: &str, input: &Value) -> Vec<String> {
    if tool == CODEX_TOOLS {
        let patch = [input, &input["command"], &input["input"]].into_iter().find_map(Value::as_str);
        let named =
            |line: &str| PATCH_HEADERS.iter().find_map(|it| line.strip_prefix(it)).map(|it| it.trim().into());
        return patch.unwrap_or_default().lines().filter_map(named).collect();
    }
    let edits = CLAUDE_TOOLS.split('|').chain(GEMINI_TOOLS.split('|')).any(|name| name == tool);
    let file = input["file_path"].as_str().or(input["notebook_path"].as_str());
    file.filter(|_| edits).map(Into::into).into_iter().collect()
}
