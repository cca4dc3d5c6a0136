//! The arguments that choose some of a user's memories.

use crate::{Member, Name, Packed, Tier, Token, arguments};

arguments! {
    /// Some of a user's memories. A memory must match every part that is given.
    #[derive(Default)]
    pub struct Selection {
        pub tiers: Option<Vec<Tier>>,
        pub collections: Option<Vec<Name>>,
        pub session: Option<Name>,
        pub r#where: Option<Packed>,
    }
}

impl Selection {
    /// Returns the filter, unless it is nil or `{}`.
    pub fn filter(&self) -> Option<&Packed> {
        self.r#where.as_ref().filter(|filter| !matches!(filter.raw().token(), Token::Nil | Token::Map(0)))
    }

    /// Returns whether no part is given, so that all of the user's memories are selected.
    pub fn is_empty(&self) -> bool {
        self.tiers.is_none()
            && self.collections.is_none()
            && self.session.is_none()
            && self.filter().is_none()
    }
}
