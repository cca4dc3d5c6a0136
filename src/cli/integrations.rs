//! The arguments of `import` and `mcp`.

use std::path::PathBuf;

use clap::Args;
use memoryd_formats::{DateOrder, Format};

use super::flags::one_of;

#[derive(Args)]
pub struct Import {
    /// The file, or - for standard input
    pub file: PathBuf,
    /// The file's format [default: detected from its extension, or from its JSON fields]
    #[arg(long, ignore_case = true, value_parser = one_of::<Format>(Format::WORDS))]
    pub format: Option<Format>,
    /// The collection for memories that name none
    #[arg(long)]
    pub collection: Option<String>,
    /// The session for memories that name none [default for messages: the file's name]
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
    /// Offer the tools of the reference knowledge-graph memory server instead
    #[arg(long)]
    pub graph: bool,
}
