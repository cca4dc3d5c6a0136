//! The memories that an agent is shown, as text. The hooks, the MCP server and the viewer's preview share it.
//!
//! It is a client of the daemon. [`briefing`] is what an agent gets at its start, [`prompt_page`] what it gets with a
//! prompt, and [`context_text`] what it gets when it asks. [`Page`] fills a token budget.

mod briefing;
mod context;
mod page;
mod prompt;
mod render;
mod tokens;

pub use crate::briefing::{BRIEFING_TOKENS, briefing, filter};
pub use crate::context::context_text;
pub use crate::page::Page;
pub use crate::prompt::{Known, prompt_page, prompt_search};
pub use crate::render::{lines, local_time};
