//! The arguments of `project`.

use clap::builder::BoolishValueParser;
use clap::{ArgAction, Subcommand};

/// Each PROJECT is a project's name or its folder, such as `.`
#[derive(Subcommand)]
pub enum Project {
    /// List the projects, with their folders
    List,
    /// Give a project another name
    Rename { project: String, name: String },
    /// Make one project a part of another
    Merge { project: String, into: String },
    /// Delete all of a project's memories
    Forget {
        project: String,
        /// Do not ask for confirmation
        #[arg(long, short)]
        yes: bool,
    },
    /// Set whether hooks and imported transcripts store a project's conversations
    Capture {
        /// Whether to store them
        #[arg(value_name = "on|off", action = ArgAction::Set, value_parser = BoolishValueParser::new(), hide_possible_values = true)]
        is_on: bool,
        /// The project's name or its folder
        #[arg(default_value = ".")]
        project: String,
    },
}
