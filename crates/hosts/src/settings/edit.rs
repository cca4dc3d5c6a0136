//! What an edit of a settings file is given, and what it returns.

use std::collections::BTreeSet;

/// The parts of a file that the user had before memoryd was added, as JSON pointers. A removal keeps them.
pub type Existing = BTreeSet<String>;

/// A file's new text, with a line for the user about each change.
pub struct Edit {
    pub text: String,
    pub changes: Vec<String>,
}
