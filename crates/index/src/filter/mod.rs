//! Selections and their `where` filters: parsing and evaluation. Start at [`Criteria`].

mod criteria;
mod error;
mod expression;
mod facets;
pub mod field;
mod parser;
mod rows;
pub mod value;

pub use self::criteria::{Criteria, Filter};
pub use self::facets::Facets;
pub use self::rows::{Rows, Selected};
