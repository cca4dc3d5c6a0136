//! Reads conversations. Each message becomes a turn of a session.

pub mod chatgpt;
pub mod claude;
mod conversation;
pub mod messages;

use crate::parsed::Parsed;

const INSTRUCTION: Parsed = Parsed::Skipped("instructing the model");
const REASONING: Parsed = Parsed::Skipped("with the model's reasoning");
const TOOL_USE: Parsed = Parsed::Skipped("calling a tool or giving its result");
const NOT_TEXT: Parsed = Parsed::Skipped("with an image, a sound or a file");
const OTHER_BRANCH: Parsed = Parsed::Skipped("on a branch that was edited away or regenerated");
