//! What a chunk holds, before sealing.

use memoryd_protocol::{
    Decode, Digest, Error, Id, Incoming, Member, Memory, Millis, Name, Packed, Raw, Result, UserId, Vector,
    arguments, reply,
};

reply! {
    #[derive(Copy)]
    pub struct Origin {
        /// Tells the store from every other.
        pub store: Digest,
        /// The store's, when the backup began.
        pub revision: u64,
        pub taken_at: Millis,
    }
}

/// A memory that passes the checks of an import, since a backup may come from anywhere.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
#[serde(transparent)]
pub struct SavedMemory(pub Memory);

impl Decode for SavedMemory {
    fn decode(raw: Raw<'_>) -> Result<Self> {
        Incoming::decode(raw).and_then(|_| Memory::decode(raw)).map(Self)
    }
}

arguments! {
    /// The daemon's vectors for a memory, which spare a restore hours of embedding.
    pub struct Embedding checked by Embedding::check {
        pub model: Name,
        /// Of the text that they were made from.
        pub text: Digest,
        pub pieces: Vec<Vector>,
    }
}

impl Embedding {
    fn check(&self) -> Result<()> {
        let mut sizes = self.pieces.iter().map(|piece| piece.components().len());
        let are_alike = sizes.next().is_some_and(|first| sizes.all(|size| size == first));
        if are_alike { Ok(()) } else { Err(Error::invalid("`pieces` must be vectors of one size")) }
    }
}

arguments! {
    pub struct Saved {
        pub memory: SavedMemory,
        /// Retention counts from here.
        pub written_at: Millis,
        /// Of the import line that it came from.
        pub source: Option<Digest>,
        /// The `due_at` that a `due` event has been sent for.
        pub announced: Option<Millis>,
        /// Present while its `novelty` is a first guess.
        pub unjudged: Option<bool>,
        pub embedding: Option<Embedding>,
    }
}

arguments! {
    /// The first has only `origin`, and the last only `end`. Each of the others is about one user.
    #[derive(Default)]
    pub struct Chunk {
        pub origin: Option<Origin>,
        pub user: Option<UserId>,
        /// It tells of writes made during the backup, and outdates what earlier chunks say of the same.
        pub late: Option<bool>,
        pub preferences: Option<Packed>,
        /// With the preferences, the last turn that detection had looked at.
        pub detected_up_to: Option<Id>,
        pub memories: Option<Vec<Saved>>,
        pub deleted: Option<Vec<Id>>,
        pub end: Option<bool>,
    }
}
