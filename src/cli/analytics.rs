//! The arguments of `analytics` and `ui`.

use clap::Args;

use super::flags::SelectionFlags;
use crate::time;

#[derive(Args)]
pub struct Analytics {
    /// The period, such as 7d [default: all time, or --since and --until]
    #[arg(long, value_name = "DURATION", value_parser = time::parse_duration, conflicts_with_all = ["since", "until"])]
    pub last: Option<u64>,
    /// Also rank the values of this field, such as author or meta.topic
    #[arg(long, value_name = "FIELD")]
    pub group_by: Option<String>,
    /// The length of each ranking [default: 10]
    #[arg(long, short = 'n', value_name = "N")]
    pub limit: Option<u64>,
    #[command(flatten)]
    pub selection: SelectionFlags,
}

#[derive(Args)]
pub struct Ui {
    /// The port on 127.0.0.1 [default: any free one]
    #[arg(long)]
    pub port: Option<u16>,
    /// Only print the link
    #[arg(long)]
    pub no_open: bool,
}
