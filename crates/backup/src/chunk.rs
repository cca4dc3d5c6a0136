//! The contents of a chunk, before it is sealed.

use memoryd_protocol::{
    Decode, Digest, Edge, Error, Id, Incoming, Member, Memory, Millis, Name, Packed, Raw, Result, UserId,
    Vector, arguments, limits, reply,
};

reply! {
    #[derive(Copy)]
    pub struct Origin {
        /// Identifies the store.
        pub store: Digest,
        /// The store's revision when the backup began.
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
        let memory = Incoming::decode(raw).and_then(|_| Memory::decode(raw))?;
        Ok(Self(Memory { version: memory.version.min(limits::IMPORTED_VERSION), ..memory }))
    }
}

arguments! {
    /// The vectors that the daemon computed for a memory. They save a restore hours of embedding.
    pub struct Embedding checked by Embedding::check {
        pub model: Name,
        /// The digest of the text that the vectors were computed from.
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
        /// The time from which retention is counted.
        pub written_at: Millis,
        /// The digest of the import line that the memory came from.
        pub source: Option<Digest>,
        /// The `due_at` that a `due` event has been sent for.
        pub announced: Option<Millis>,
        /// This is set while the memory's `novelty` is provisional.
        pub unjudged: Option<bool>,
        pub embedding: Option<Embedding>,
    }
}

arguments! {
    pub struct SavedLink {
        pub from: Id,
        pub edge: Edge,
    }
}

arguments! {
    /// The first chunk has only `origin`, and the last has only `end`. Each of the others is about one user.
    #[derive(Default)]
    pub struct Chunk {
        pub origin: Option<Origin>,
        pub user: Option<UserId>,
        /// Whether the chunk holds writes that were made during the backup. They override earlier chunks.
        pub late: Option<bool>,
        pub preferences: Option<Packed>,
        /// The last turn that detection had examined. It is saved with the preferences.
        pub detected_up_to: Option<Id>,
        pub memories: Option<Vec<Saved>>,
        pub deleted: Option<Vec<Id>>,
        /// The digests of the imported memories that the user has forgotten.
        pub tombstones: Option<Vec<Digest>>,
        /// In an archive, the links that lead to its memories. Deleting those memories cuts them.
        pub links: Option<Vec<SavedLink>>,
        pub end: Option<bool>,
    }
}
