//! A memory's id.

use serde::{Serialize, Serializer};
use ulid::Ulid;

use crate::{Decode, Error, LATEST_TIME, Millis, Name, Raw, Result};

/// A ULID, which has 48 bits of time and 80 random bits. Its text sorts in the same order as its number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Id([u8; 16]);

impl Id {
    /// Returns an id above `self`, even if the clock has gone back.
    pub fn next(self, now: Millis, random: u128) -> Self {
        let by_clock = Ulid::from_parts(now.max(0) as u64, random).0;
        // The step is random, so that copies of a store that continue from the same id make different ids.
        let by_step = u128::from_be_bytes(self.0) + 1 + u128::from(random as u32);
        Self(by_clock.max(by_step).to_be_bytes())
    }

    #[inline]
    pub fn from_bytes(bytes: [u8; 16]) -> Self {
        Self(bytes)
    }

    #[inline]
    pub fn to_bytes(self) -> [u8; 16] {
        self.0
    }

    /// Ids never decrease, so this is the latest time that the clock had shown when the id was made.
    #[inline]
    pub fn time(self) -> Millis {
        (u128::from_be_bytes(self.0) >> 80) as Millis
    }

    /// Returns whether the ids that follow this one are plausible. One millisecond has room for 2⁴⁸ of them.
    pub fn has_room_after(self) -> bool {
        Ulid::from_bytes(self.0).timestamp_ms() <= LATEST_TIME as u64 + 1
    }

    /// Returns whether memoryd could have generated the id.
    pub(crate) fn is_plausible(self) -> bool {
        Ulid::from_bytes(self.0).timestamp_ms() <= LATEST_TIME as u64 + 2
    }
}

impl std::str::FromStr for Id {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        // The parser drops bits beyond 128, which a first character above 7 would need.
        match Ulid::from_string(text) {
            Ok(ulid) if text < "8" => Ok(Self(ulid.to_bytes())),
            _ => Err(Error::invalid(
                "is not an id that memoryd generated; to choose a name yourself, use `key`",
            )),
        }
    }
}

impl std::fmt::Display for Id {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        Ulid::from_bytes(self.0).fmt(formatter)
    }
}

impl From<Id> for Name {
    fn from(id: Id) -> Self {
        id.to_string().into()
    }
}

impl Serialize for Id {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(Ulid::from_bytes(self.0).array_to_str(&mut [0; ulid::ULID_LEN]))
    }
}

impl Decode for Id {
    fn decode(raw: Raw<'_>) -> Result<Self> {
        raw.as_str().ok_or_else(|| raw.wrong_type("text"))?.parse()
    }
}
