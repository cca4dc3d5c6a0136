//! Saves an index as parts, which load much faster than the index can be rebuilt from the records.

use memoryd_protocol::Name;
use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::packed_rows::PackedRows;
use crate::part::{Part, PartId, PartReader, Snapshot};
use crate::vectors::{SavedSpace, VectorIndex};
use crate::words::{KeywordIndex, SavedKeywords};
use crate::{Index, Table};

/// Increase this with any change to rows, terms or codes. A snapshot in another format is ignored.
pub const SNAPSHOT_FORMAT: u64 = 6;

#[derive(Serialize, Deserialize)]
struct Root {
    rows: Vec<PartId>,
    live: ByteBuf,
    words: SavedKeywords,
    spaces: Vec<SavedSpace>,
}

impl Index {
    /// The snapshot has data from replaced and deleted memories, unless the index has been compacted since.
    pub fn snapshot(&self) -> Snapshot {
        let mut snapshot = Snapshot::default();
        let (mut live, mut bytes) = (self.table.live.clone(), Vec::new());
        live.optimize();
        live.serialize_into(&mut bytes).expect("a bitmap always encodes into a Vec");
        let root = Root {
            rows: self.table.packed.save(&mut snapshot),
            live: bytes.into(),
            words: self.words.save(&mut snapshot),
            spaces: self.spaces.save(&mut snapshot),
        };
        snapshot.add(&Part::new(root));
        snapshot
    }

    /// Returns `None` if `read` cannot read a part, or if a part does not decode.
    pub fn restore(
        root: PartId,
        indexed_paths: Vec<Name>,
        read: impl Fn(PartId) -> Option<Vec<u8>> + Sync,
    ) -> Option<Self> {
        let reader = PartReader(&read);
        let Root { rows, live, words, spaces } = reader.decode(root)?;
        let mut live = RoaringBitmap::deserialize_from(&live[..]).ok()?;
        live.remove_run_compression();
        std::thread::scope(|scope| {
            let spaces = scope.spawn(|| VectorIndex::restore(spaces, reader));
            let words = scope.spawn(|| KeywordIndex::restore(words, reader));
            let table = Table::of_rows(PackedRows::restore(&rows, reader)?, live, indexed_paths);
            Some(Self::from_parts(table, words.join().ok()??, spaces.join().ok()??))
        })
    }
}
