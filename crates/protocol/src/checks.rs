//! Checks of arguments that several operations share.

use crate::{Error, Name, Result, Unset};

pub(crate) fn check_count(name: &str, count: Option<u64>, limit: usize) -> Result<()> {
    match count {
        Some(0) => Err(Error::invalid("must be 1 or more").in_field(name)),
        Some(count) if count > limit as u64 => {
            Err(Error::too_large(format!("is {count}; the limit is {limit}")).in_field(name))
        }
        _ => Ok(()),
    }
}

pub(crate) fn check_fields(fields: &Option<Vec<Name>>) -> Result<()> {
    const READ_ONLY: [&str; 9] =
        ["id", "tier", "agent", "created_at", "updated_at", "edited_at", "version", "novelty", "links"];
    let is_known = |name: &str| Unset::WORDS.contains(&name) || READ_ONLY.contains(&name);
    match fields.iter().flatten().find(|name| !is_known(name)) {
        Some(name) => Err(Error::invalid(format!(
            "`fields` has {:?}, which is not a field of a memory",
            Error::excerpt(name)
        ))),
        None => Ok(()),
    }
}
