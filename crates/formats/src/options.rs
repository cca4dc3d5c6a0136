//! The options that a caller gives for reading a file.

use memoryd_protocol::{Name, text_enum};

text_enum! {
    /// The order of the day and the month in a date like 01/02/2024.
    pub enum DateOrder {
        DayFirst = "dmy",
        MonthFirst = "mdy",
    }
}

#[derive(Clone, Default)]
pub struct Options {
    /// The collection for memories that name none.
    pub collection: Option<Name>,
    pub session: Option<Name>,
    pub date_order: Option<DateOrder>,
    /// The session of a conversation, unless `session` is given.
    pub title: String,
}
