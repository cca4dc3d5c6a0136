//! The stored form of an index snapshot, which lets a user load without reading every record.
//!
//! Snapshot record 0 is the manifest, which lists the parts. Each piece of a part is a record, named by the
//! part's id and the piece's number. The change list has the id 0 and the highest number.

use std::collections::BTreeSet;

use memoryd_index::{PartId, SNAPSHOT_FORMAT};
use memoryd_protocol::{Digest, Id, Result};
use memoryd_records::{Policy, RecordKind, Stores, UserRecords, numbered, unreadable};
use memoryd_store::Bytes;
use serde::{Deserialize, Serialize};

/// Other writes wait while a piece is committed, so a larger part has several.
pub(crate) const PIECE_BYTES: usize = 2 << 20;
const CHANGE_LIST: u64 = u64::MAX;

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Piece {
    pub part: PartId,
    pub number: u64,
}

impl Piece {
    pub fn name(self) -> Id {
        Id::from_bytes((u128::from(self.part) << 64 | u128::from(self.number)).to_be_bytes())
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Manifest {
    /// The digest of the format, model, stores and policy that the snapshot is valid for.
    pub shape: Option<Digest>,
    /// The generation of the key that seals the pieces. They hold nothing that was deleted before it was made.
    pub key_generation: u64,
    pub root: PartId,
    /// Each part's pieces are in order.
    pub pieces: Vec<Piece>,
    /// The pieces of a save that is under way, or was interrupted.
    pub unfinished: Vec<Piece>,
    /// For each store, a revision up to which the snapshot reflects every commit.
    pub revisions: Vec<u64>,
    /// The damaged memories that the snapshot may lack. A load tries them again, and so still reports them.
    pub damaged: Vec<Id>,
}

impl Manifest {
    /// Returns an empty manifest if there is none in this format.
    pub fn read(home: &UserRecords<'_>) -> Result<Self> {
        Ok(home
            .plain(RecordKind::Snapshot, numbered(0))?
            .map(|plain| Self::decode(&plain))
            .unwrap_or_default())
    }

    pub fn decode(plain: &[u8]) -> Self {
        rmp_serde::from_slice(plain).unwrap_or_default()
    }

    pub fn encode(&self) -> Vec<u8> {
        rmp_serde::to_vec(self).expect("a manifest always encodes into a Vec")
    }

    pub fn shape_of(stores: &Stores, model: &str, policy: &Policy) -> Option<Digest> {
        let stores: Vec<_> = stores.iter().map(|store| (store.id, &store.tiers)).collect();
        Some(Digest::of(&(SNAPSHOT_FORMAT, model, stores, policy.index_digest)))
    }
}

/// What a load must replay from the commits that the change log no longer has.
#[derive(Serialize, Deserialize)]
pub(crate) struct ChangeList {
    /// The root of the snapshot that the list belongs to.
    root: PartId,
    /// For each store, the revision up to which the list is complete.
    pub revisions: Vec<u64>,
    /// The store and id of each memory that was changed after the snapshot.
    pub memories: BTreeSet<(usize, u128)>,
}

impl ChangeList {
    pub fn name() -> Id {
        numbered(CHANGE_LIST)
    }

    /// Returns an empty list if none has been saved for this snapshot.
    pub fn read(home: &UserRecords<'_>, Manifest { root, revisions, .. }: &Manifest) -> Result<Self> {
        let saved = home.plain(RecordKind::Snapshot, Self::name())?;
        let saved: Option<Self> =
            saved.map(|plain| rmp_serde::from_slice(&plain)).transpose().map_err(unreadable)?;
        let empty = || Self { root: *root, revisions: revisions.clone(), memories: BTreeSet::new() };
        Ok(saved.filter(|list| list.root == *root).unwrap_or_else(empty))
    }

    pub fn add(&mut self, store: usize, id: Id) {
        self.memories.insert((store, u128::from_be_bytes(id.to_bytes())));
    }

    /// Returns the backend key and the sealed record.
    pub fn seal(&self, home: &UserRecords<'_>) -> (Bytes, Bytes) {
        let plain = rmp_serde::to_vec(self).expect("numbers always encode into a Vec");
        let name = Self::name();
        (home.key(RecordKind::Snapshot, name), home.seal(RecordKind::Snapshot, name, &plain))
    }
}
