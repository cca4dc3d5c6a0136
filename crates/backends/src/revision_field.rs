//! Lets a server put the revision into an encoded head and change, which a guarded commit cannot know beforehand.

use memoryd_store::{Batch, Guard, Head, MAX_UNSEEN_COMMITS};

use crate::encoding::encode;

/// MessagePack gives a number 1, 2, 4 or 8 bytes. These are the highest numbers of each of its forms.
const FORMS: [(u64, usize); 5] = [(127, 1), (0xff, 1), (0xffff, 2), (0xffff_ffff, 4), (i64::MAX as u64, 8)];
/// The commit's id follows the revision, in this many bytes.
const ID_BYTES: usize = 18;

pub struct Templates {
    /// The encodings, with the guard's revision in place of the commit's.
    pub head: Vec<u8>,
    pub change: Vec<u8>,
    /// Where the revision's big-endian bytes start in `head`, counted from 1. In `change` they start one later.
    pub start: usize,
    pub width: usize,
    /// The highest revision that the commit may have. Up to this one, the encodings differ only in those bytes.
    pub last: u64,
}

impl Templates {
    pub fn new(guard: &Guard, batch: &Batch) -> Self {
        let revision = guard.revision;
        let (highest, width) =
            FORMS.into_iter().find(|(highest, _)| revision <= *highest).unwrap_or_default();
        let head = encode(&Head { revision, commit: batch.id });
        Self {
            start: head.len() - ID_BYTES - width + 1,
            width,
            last: highest.min(revision + MAX_UNSEEN_COMMITS),
            head,
            change: encode(&batch.change(revision)),
        }
    }
}
