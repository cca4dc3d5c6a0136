//! The arguments of `import`, `mcp` and `setup`.

use std::path::PathBuf;

use clap::Args;
use memoryd_formats::{DateOrder, Encoding, Format};
use memoryd_hosts::Host;

use super::flags::one_of;

#[derive(Args)]
pub struct Import {
    /// Files, folders of notes or transcripts, a chat export's zip file, or - for standard input
    #[arg(required = true)]
    pub paths: Vec<PathBuf>,
    /// The files' format [default: detected from its extension, or from its JSON fields]
    #[arg(long, ignore_case = true, value_parser = one_of::<Format>(Format::WORDS))]
    pub format: Option<Format>,
    /// The collection for memories that name none
    #[arg(long)]
    pub collection: Option<String>,
    /// The same, by a project's name or folder; transcripts otherwise go to the projects that they ran in
    #[arg(long, conflicts_with = "collection")]
    pub project: Option<String>,
    /// The session for memories that name none [default for messages: the file's name]
    #[arg(long)]
    pub session: Option<String>,
    /// Whether a date like 01/02/2024 has its day or its month first
    #[arg(long, ignore_case = true, value_parser = one_of::<DateOrder>(DateOrder::WORDS))]
    pub date_order: Option<DateOrder>,
    /// The column of a table, or the field of JSON records, that holds the text
    #[arg(long, value_name = "NAME")]
    pub text_column: Option<String>,
    /// The encoding of files that are not UTF-8, such as windows-1252
    #[arg(long, value_name = "NAME")]
    pub encoding: Option<Encoding>,
    /// Leave out the records and notes that cannot be read, and import the rest
    #[arg(long)]
    pub skip_bad: bool,
    /// Store the credentials in chats and notes, instead of a marker
    #[arg(long)]
    pub keep_secrets: bool,
    /// Also store the memories that were imported before and then forgotten
    #[arg(long)]
    pub revive: bool,
}

#[derive(Args)]
pub struct Mcp {
    /// The project of every call; "" for none [default: the project of the host's folder]
    #[arg(long, value_name = "NAME")]
    pub project: Option<String>,
    /// Offer the tools of the reference knowledge-graph memory server instead
    #[arg(long)]
    pub graph: bool,
}

#[derive(Args)]
pub struct Setup {
    /// The hosts to connect [default: all that are installed]
    #[arg(value_name = "HOST", ignore_case = true, value_parser = one_of::<Host>(Host::WORDS))]
    pub hosts: Vec<Host>,
    /// Do not ask; make the changes, and import past transcripts
    #[arg(long, short)]
    pub yes: bool,
    /// Show what would change, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Take out what `setup` has put in. The memories stay
    #[arg(long)]
    pub remove: bool,
    /// Do not import past transcripts
    #[arg(long, conflicts_with = "remove")]
    pub no_import: bool,
}
