//! The identity of a vector space.

use memoryd_protocol::Name;
use serde::{Deserialize, Serialize};

/// Vectors can be compared only if they have the same model and the same number of dimensions.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SpaceId {
    pub model: Name,
    pub dimensions: usize,
}
