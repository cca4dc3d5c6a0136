//! Brings an index up to date from the log, or builds it again.

use std::sync::Arc;

use memoryd_store::{Error, Head, Result};

use super::entry::Completeness;
use super::folder::{Folder, IndexKind};
use super::index::Index;
use super::key_index::{KeyIndex, MemoryIndex};
use super::position::{LogState, Position};
use super::replay::replay;
use super::segments::Segments;
use super::sled::SledIndex;

pub struct Loaded {
    pub index: Index,
    /// The last entry's trailer, if a crash came before it was written.
    pub missing_trailer: Option<Vec<u8>>,
}

/// Uses the saved index if it agrees with the log, and otherwise builds a new one.
///
/// `acknowledged` is a commit that the store is known to have made. The log is not changed.
pub fn load(folder: &Folder, segments: &Segments, acknowledged: Option<Head>) -> Result<Loaded> {
    if folder.kind == IndexKind::Sled {
        match SledIndex::open(folder.index()).and_then(|it| catch_up(Arc::new(it), segments, acknowledged)) {
            Ok(loaded) => return Ok(loaded),
            Err(error) => {
                tracing::warn!(%error, "the index of keys cannot be used, so it is built from the log")
            }
        }
    }
    rebuild(folder, segments, acknowledged)
}

pub fn rebuild(folder: &Folder, segments: &Segments, acknowledged: Option<Head>) -> Result<Loaded> {
    let empty: Arc<dyn KeyIndex> = match folder.kind {
        IndexKind::Sled => Arc::new(SledIndex::reset(folder.index())?),
        IndexKind::Memory => Arc::new(MemoryIndex::default()),
    };
    catch_up(empty, segments, acknowledged)
}

/// If a whole entry is lost, its keys are unknown and any of them could show an older value. The store then
/// does not open.
fn catch_up(saved: Arc<dyn KeyIndex>, segments: &Segments, acknowledged: Option<Head>) -> Result<Loaded> {
    let lost = |problem: String| {
        Error::Corrupt(format!(
            "{problem}; restore the folder from a copy, or run `memoryd salvage` to recover what is readable"
        ))
    };
    let mut index = Index::new(saved);
    let covered = index.coverage;
    let is_confirmed = acknowledged.is_some_and(|head| head.revision >= covered.state.head.revision);
    if covered.state.sequence > 0 && !segments.reach(covered.end) && !is_confirmed {
        return Err(Error::Corrupt("the index of keys belongs to a longer log".into()));
    }
    let mut missing_trailer = None;
    replay(segments, covered.end, acknowledged, |mut entry| {
        let previous = index.coverage;
        if previous.state.sequence > 0 && entry.state.sequence != previous.state.sequence + 1 {
            let path = segments.path(previous.end.segment);
            return Err(lost(format!("{} is unreadable from byte {}", path.display(), previous.end.offset)));
        }
        missing_trailer = match &mut entry.completeness {
            Completeness::LacksTrailer(trailer) => Some(std::mem::take(trailer)),
            _ => None,
        };
        index.apply(entry);
        if index.is_checkpoint_due() && missing_trailer.is_none() {
            save_if_possible(&mut index)?;
        }
        Ok(())
    })?;

    let LogState { head, first_segment, .. } = index.coverage.state;
    if index.coverage.start > Position::start_of(first_segment) {
        return Err(lost(format!("{} is missing or unreadable", segments.path(first_segment).display())));
    }
    match acknowledged {
        Some(known)
            if known.revision > head.revision || (known.revision == head.revision && known != head) =>
        {
            Err(lost(format!(
                "the store had reached commit {}, but {} holds only the commits up to {}",
                known.revision,
                segments.folder.display(),
                head.revision,
            )))
        }
        _ => Ok(Loaded { index, missing_trailer }),
    }
}

/// A store must open on a full disk, so that memories can be read. The edits then stay in RAM.
fn save_if_possible(index: &mut Index) -> Result<()> {
    let Some(frozen) = index.freeze() else { return Ok(()) };
    match index.saved.save(&frozen.edits, frozen.coverage) {
        Ok(()) => index.drop_frozen(),
        Err(Error::Unavailable(_)) => {}
        Err(damage) => return Err(damage),
    }
    Ok(())
}
