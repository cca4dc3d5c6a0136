//! The commands that bring in other programs and their files.

use std::path::PathBuf;

use clap::Args;
use memoryd_formats::{DateOrder, Format};

use super::flags::one_of;

#[derive(Args)]
pub struct Import {
    /// The file, or - for standard input
    pub file: PathBuf,
    /// Its kind [default: by its extension, or by the fields of its JSON]
    #[arg(long, ignore_case = true, value_parser = one_of::<Format>(Format::WORDS))]
    pub format: Option<Format>,
    /// For memories that name no collection
    #[arg(long)]
    pub collection: Option<String>,
    /// For memories that name no session [default for messages: the file's name]
    #[arg(long)]
    pub session: Option<String>,
    /// Whether a date like 01/02/2024 has its day or its month first
    #[arg(long, ignore_case = true, value_parser = one_of::<DateOrder>(DateOrder::WORDS))]
    pub date_order: Option<DateOrder>,
}

#[derive(Args)]
pub struct Mcp {
    /// Give this project a collection of its own; "" for none [default: the git repository that it starts in]
    #[arg(long, value_name = "NAME")]
    pub project: Option<String>,
    /// Stand in for the reference knowledge-graph memory server
    #[arg(long)]
    pub graph: bool,
}
