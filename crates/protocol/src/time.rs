//! Points in time.

use crate::decode::integer;
use crate::{Decode, Error, Raw, Result};

/// Milliseconds since 1970, UTC.
pub type Millis = i64;

/// Times stay within the years 1 to 9999, so that each has an RFC 3339 form.
pub const EARLIEST_TIME: Millis = -62_135_596_800_000;
pub const LATEST_TIME: Millis = 253_402_207_200_000;

/// Every signed number in the protocol is a time, or a sum that stays well within the same range.
impl Decode for Millis {
    fn decode(raw: Raw<'_>) -> Result<Self> {
        let time = integer(raw).ok_or_else(|| raw.wrong_type("integer milliseconds since 1970"))?;
        if !(EARLIEST_TIME.into()..=LATEST_TIME.into()).contains(&time) {
            return Err(Error::invalid("must be milliseconds since 1970, within the years 1 to 9999"));
        }
        Ok(time as Millis)
    }
}
