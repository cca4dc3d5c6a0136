//! A hash that tells whether two values are the same.

use serde::{Serialize, Serializer};

use crate::encoding::to_bytes;
use crate::{Decode, Raw, Result, Token};

/// 128 bits of BLAKE3. Maps with the same entries in another order have the same digest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Digest(pub(crate) [u8; 16]);

impl Digest {
    pub fn of<T: Serialize + ?Sized>(value: &T) -> Self {
        Self::of_raw(Raw(&to_bytes(value)))
    }

    pub fn of_raw(raw: Raw<'_>) -> Self {
        let mut hasher = blake3::Hasher::new();
        hash_value(&mut hasher, &mut raw.bytes());
        Self::finish(&hasher)
    }

    #[inline]
    pub fn from_bits(bits: u128) -> Self {
        Self(bits.to_le_bytes())
    }

    #[inline]
    pub fn bits(self) -> u128 {
        u128::from_le_bytes(self.0)
    }

    pub fn to_hex(self) -> String {
        format!("{:032x}", self.bits())
    }

    pub(crate) fn from_hex(text: &str) -> Option<Self> {
        u128::from_str_radix(text, 16).ok().filter(|_| text.len() == 32).map(Self::from_bits)
    }

    fn finish(hasher: &blake3::Hasher) -> Self {
        let mut bytes = [0; 16];
        bytes.copy_from_slice(&hasher.finalize().as_bytes()[..16]);
        Self(bytes)
    }
}

/// Hashes the value at the front of `input` and moves past it.
fn hash_value(hasher: &mut blake3::Hasher, input: &mut &[u8]) {
    let start = *input;
    let token = Token::read(input);
    hasher.update(&start[..start.len() - input.len()]);
    match token {
        Some(Token::List(length)) => (0..length).for_each(|_| hash_value(hasher, input)),
        Some(Token::Map(length)) => {
            // A sum does not depend on the order of the entries, and needs no memory for sorting them.
            let mut sum = 0u128;
            let mut entry = Box::new(blake3::Hasher::new());
            for _ in 0..length {
                hash_value(entry.reset(), input);
                hash_value(&mut entry, input);
                sum = sum.wrapping_add(Digest::finish(&entry).bits());
            }
            hasher.update(&sum.to_le_bytes());
        }
        _ => {}
    }
}

impl Serialize for Digest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0)
    }
}

impl Decode for Digest {
    fn decode(raw: Raw<'_>) -> Result<Self> {
        let bytes = if let Token::Binary(bytes) = raw.token() { bytes } else { &[] };
        bytes.try_into().map(Self).map_err(|_| raw.wrong_type("16 bytes"))
    }
}
