//! The index is made of parts, each of which is saved and loaded by itself.
//!
//! A part keeps its id until it changes, so a save needs to write only the parts whose ids are new.

use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use serde::Serialize;
use serde::de::DeserializeOwned;

/// A random number, which is never 0.
pub type PartId = u64;

#[derive(Default)]
pub struct Part<T> {
    value: Arc<T>,
    id: OnceLock<PartId>,
}

impl<T> Deref for Part<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> Part<T> {
    pub fn new(value: T) -> Self {
        Self { value: Arc::new(value), id: OnceLock::new() }
    }
}

impl<T: Clone> Part<T> {
    /// If a snapshot still holds the value, the index continues with a copy.
    pub fn edit(&mut self) -> &mut T {
        self.id.take();
        Arc::make_mut(&mut self.value)
    }
}

trait Encode: Send + Sync {
    fn encode(&self) -> Vec<u8>;
}

impl<T: Serialize + Send + Sync> Encode for T {
    fn encode(&self) -> Vec<u8> {
        rmp_serde::to_vec(self).expect("a part always encodes into a Vec")
    }
}

/// The parts of an index at one moment. It shares them with the index, so it is quick to take.
#[derive(Default)]
pub struct Snapshot(Vec<(PartId, Arc<dyn Encode>)>);

impl Snapshot {
    pub(crate) fn add<T: Serialize + Send + Sync + 'static>(&mut self, part: &Part<T>) -> PartId {
        let id = *part.id.get_or_init(|| rand::random_range(1..=PartId::MAX));
        self.0.push((id, part.value.clone()));
        id
    }

    pub(crate) fn add_all<T: Serialize + Send + Sync + 'static>(&mut self, parts: &[Part<T>]) -> Vec<PartId> {
        parts.iter().map(|part| self.add(part)).collect()
    }

    /// The last part is the root, which lists the others.
    pub fn ids(&self) -> impl Iterator<Item = PartId> {
        self.0.iter().map(|(id, _)| *id)
    }

    /// Encodes the wanted parts one by one, as the iterator reaches them.
    pub fn encode(self, is_wanted: impl Fn(PartId) -> bool) -> impl Iterator<Item = (PartId, Vec<u8>)> {
        self.0.into_iter().filter(move |(id, _)| is_wanted(*id)).map(|(id, part)| (id, part.encode()))
    }
}

/// Reads saved parts. Its function returns `None` if a part cannot be read.
#[derive(Clone, Copy)]
pub struct PartReader<'a>(pub &'a (dyn Fn(PartId) -> Option<Vec<u8>> + Sync));

impl PartReader<'_> {
    pub fn decode<T: DeserializeOwned>(self, id: PartId) -> Option<T> {
        rmp_serde::from_slice(&self.0(id)?).ok()
    }

    pub fn read_all<T: DeserializeOwned>(self, ids: &[PartId]) -> Option<Vec<Part<T>>> {
        ids.iter().map(|&id| Some(Part { value: Arc::new(self.decode(id)?), id: id.into() })).collect()
    }
}

/// Saves a list of numbers as the bytes that it has in RAM, so that loading it is one copy.
pub mod as_bytes {
    use bytemuck::Pod;
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<T: Pod, S: Serializer>(items: &[T], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(bytemuck::cast_slice(items))
    }

    pub fn deserialize<'de, T: Pod, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<T>, D::Error> {
        let bytes = <&[u8]>::deserialize(deserializer)?;
        if !bytes.len().is_multiple_of(size_of::<T>()) {
            return Err(D::Error::custom("a list of numbers is cut short"));
        }
        Ok(bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned).collect())
    }
}
