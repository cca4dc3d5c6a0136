//! The arguments of `migrate` and `cypher`.

use clap::Args;
use memoryd_protocol::Tier;

use super::flags::one_of;
use crate::time;

#[derive(Args)]
pub struct Migrate {
    /// The backend to copy to, as --backend names it
    #[arg(long, value_name = "BACKEND")]
    pub to: String,
    /// The backend to copy from, if its URL needs a password that the settings no longer have
    #[arg(long, value_name = "BACKEND")]
    pub from: Option<String>,
    /// Only this tier; may be repeated [default: all]
    #[arg(long, value_parser = one_of::<Tier>(Tier::WORDS), ignore_case = true, value_delimiter = ',')]
    pub tier: Vec<Tier>,
}

#[derive(Args)]
pub struct Cypher {
    /// The query, such as "MATCH (m:Memory)-[:CHILD_OF]->(parent) RETURN m, parent"
    pub query: String,
    /// The maximum number of rows to show [default: 100]
    #[arg(long, short = 'n', value_name = "N")]
    pub limit: Option<u64>,
    /// The query's time limit [default: 10s]
    #[arg(long, value_name = "DURATION", value_parser = time::parse_duration)]
    pub timeout: Option<u64>,
    /// Query this tier's backend, if several tiers use graph backends
    #[arg(long, value_parser = one_of::<Tier>(Tier::WORDS), ignore_case = true)]
    pub tier: Option<Tier>,
}
