//! What a graph database must provide, and the statements and rows that it is given.

use std::time::Duration;

use memoryd_store::{Cell, Cells, Error, Info, Outcome, Result};

pub const STEP_ROWS: usize = 2000;
/// This is well below the 16 MiB that some servers accept in one message.
const STEP_BYTES: usize = 4 << 20;

/// A statement that runs once for each row. It refers to the current row as `row`.
pub struct Step {
    pub statement: String,
    pub rows: Vec<Cells>,
}

/// Splits the rows into as few steps as the limits allow. Returns no step if there are no rows.
pub fn steps(statement: &str, rows: impl IntoIterator<Item = Cells>) -> Vec<Step> {
    let mut steps = Vec::<Step>::new();
    let mut bytes = 0;
    for row in rows {
        bytes += row
            .iter()
            .map(|(_, cell)| if let Cell::Bytes(value) = cell { value.len() } else { 0 })
            .sum::<usize>();
        match steps.last_mut().filter(|step| step.rows.len() < STEP_ROWS && bytes < STEP_BYTES) {
            Some(step) => step.rows.push(row),
            None => {
                steps.push(Step { statement: statement.into(), rows: vec![row] });
                bytes = 0;
            }
        }
    }
    steps
}

pub fn row<const N: usize>(cells: [(&str, Cell); N]) -> Cells {
    cells.map(|(name, cell)| (name.into(), cell)).into()
}

pub fn take(row: &mut Cells, name: &str) -> Cell {
    row.iter().position(|(it, _)| it == name).map_or(Cell::Null, |position| row.swap_remove(position).1)
}

pub fn malformed() -> Error {
    Error::Corrupt("its nodes do not have the format that memoryd writes".into())
}

/// A write transaction. The `lock` step locks the head and returns it. If the result differs from `expected`,
/// the transaction ends there.
pub struct WriteTransaction<'a> {
    pub lock: Step,
    pub expected: Cells,
    pub steps: Vec<Step>,
    /// The database calls this just before each attempt to commit, while no write is visible yet.
    pub before_commit: &'a mut dyn FnMut(),
}

/// The operations that differ between graph databases.
pub trait Database: Send + Sync {
    fn read(&self, step: Step) -> Result<Vec<Cells>>;

    fn write(&self, writing: WriteTransaction<'_>) -> Result<Outcome>;

    fn query(&self, cypher: &str, limit: usize, time: Duration) -> Result<Result<Vec<Cells>, String>>;

    /// Returns the folder of an embedded database, which keeps its keyring there as a file.
    fn folder(&self) -> Option<&std::path::Path> {
        None
    }

    fn reclaim(&self) -> Result<()> {
        Ok(())
    }

    fn info(&self) -> Info;
}
