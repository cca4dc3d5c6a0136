//! The options that a caller gives for reading a file.

use anyhow::Context;
use memoryd_protocol::{Name, text_enum};

text_enum! {
    /// The order of the day and the month in a date like 01/02/2024.
    pub enum DateOrder {
        DayFirst = "dmy",
        MonthFirst = "mdy",
    }
}

/// The encoding of a file that is not in UTF-8.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Encoding(pub(crate) &'static encoding_rs::Encoding);

impl std::str::FromStr for Encoding {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> anyhow::Result<Self> {
        let found = encoding_rs::Encoding::for_label_no_replacement(name.as_bytes());
        found
            .map(Self)
            .context("name an encoding such as windows-1252, latin2, macintosh, shift_jis or utf-16le")
    }
}

#[derive(Clone, Default, PartialEq)]
pub struct Options {
    /// The collection for memories that name none.
    pub collection: Option<Name>,
    pub session: Option<Name>,
    pub date_order: Option<DateOrder>,
    pub encoding: Option<Encoding>,
    /// The column or field that holds the text.
    pub text_column: Option<String>,
    /// Leaves the credentials in chats and notes as they are.
    pub keep_secrets: bool,
    /// The session of a conversation, unless `session` is given.
    pub title: String,
}
