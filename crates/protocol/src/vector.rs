//! An embedding.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_bytes::Bytes;

use crate::{Code, Decode, Error, Packed, Raw, Result, Token, limits};

/// A finite, non-zero vector, so a cosine with it is always a number. It keeps the encoding that it arrived
/// in.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(transparent)]
pub struct Vector(Packed);

impl Vector {
    pub fn from_f32(components: &[f32]) -> Result<Self> {
        Self::from_binary("f32", components.iter().flat_map(|x| x.to_le_bytes()).collect())
    }

    pub fn from_f64(components: &[f64]) -> Result<Self> {
        Self::from_binary("f64", components.iter().flat_map(|x| x.to_le_bytes()).collect())
    }

    fn from_binary(form: &str, bytes: Vec<u8>) -> Result<Self> {
        Self::decode(Packed::new(&BTreeMap::from([(form, Bytes::new(&bytes))]))?.raw())
    }

    pub fn components(&self) -> Vec<f64> {
        read_components(self.0.raw()).unwrap_or_default()
    }

    pub fn dimensions(&self) -> usize {
        let raw = self.0.raw();
        match (raw.token(), raw.entries().next().map(|(form, data)| (form.as_str(), data.token()))) {
            (Token::List(length), _) => length as usize,
            (_, Some((Some("f32"), Token::Binary(bytes)))) => bytes.len() / size_of::<f32>(),
            (_, Some((_, Token::Binary(bytes)))) => bytes.len() / size_of::<f64>(),
            _ => 0,
        }
    }

    /// Returns the components of an encoded vector that has already been checked.
    pub fn components_of(encoded: &[u8]) -> Result<Vec<f64>> {
        read_components(Raw::parse(encoded)?)
    }

    pub fn size(&self) -> usize {
        self.0.size()
    }
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(Code::InvalidVector, message)
}

fn check_dimensions(dimensions: usize) -> Result<()> {
    let limit = limits::VECTOR_DIMENSIONS;
    if dimensions > limit {
        return Err(Error::too_large(format!("has {dimensions} dimensions; the limit is {limit}")));
    }
    Ok(())
}

fn read_binary<const WIDTH: usize>(bytes: &[u8], read: impl Fn([u8; WIDTH]) -> f64) -> Result<Vec<f64>> {
    let (floats, rest) = bytes.as_chunks();
    if !rest.is_empty() {
        return Err(invalid(format!("is {} bytes, which is not a multiple of {WIDTH}", bytes.len())));
    }
    check_dimensions(floats.len())?;
    Ok(floats.iter().map(|float| read(*float)).collect())
}

fn read_components(raw: Raw<'_>) -> Result<Vec<f64>> {
    let first_entry = raw.entries().next().map(|(form, data)| (form.as_str(), data.token()));
    match (raw.token(), first_entry) {
        (Token::List(length), _) => {
            check_dimensions(length as usize)?;
            let number = |token: Token<'_>| {
                token
                    .as_f64()
                    .ok_or_else(|| invalid(format!("must hold numbers, not {}", token.description())))
            };
            raw.children().map(Raw::token).map(number).collect()
        }
        (Token::Map(1), Some((Some("f32"), Token::Binary(bytes)))) => {
            read_binary(bytes, |float| f32::from_le_bytes(float).into())
        }
        (Token::Map(1), Some((Some("f64"), Token::Binary(bytes)))) => read_binary(bytes, f64::from_le_bytes),
        _ => Err(invalid(r#"must be a list of numbers, {"f32": binary} or {"f64": binary}"#)),
    }
}

impl Decode for Vector {
    fn decode(raw: Raw<'_>) -> Result<Self> {
        let components = read_components(raw)?;
        // Independent sums let the processor add in parallel.
        let mut sums = [0.0; 8];
        components.chunks(8).for_each(|eight| sums.iter_mut().zip(eight).for_each(|(sum, x)| *sum += x * x));
        let squared_length: f64 = sums.iter().sum();
        if components.is_empty() {
            Err(invalid("is empty"))
        } else if !squared_length.is_finite() && components.iter().any(|x| !x.is_finite()) {
            Err(invalid("holds NaN or an infinity"))
        } else if squared_length.is_infinite() {
            Err(invalid("is so long that its length overflows"))
        } else if !squared_length.is_normal() {
            Err(invalid("has no direction: its length is zero, or too near it"))
        } else {
            Packed::decode(raw).map(Self)
        }
    }
}
