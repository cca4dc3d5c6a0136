//! Maps each term to its postings. The latest are in a hash map, and all others in immutable segments.

use std::borrow::Cow;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::segment::{COUNT_BITS, MAX_COUNT, Posting, Segment, TermHash, passage_of};
use crate::part::{Part, PartId, PartReader, Snapshot};
use crate::slot::DEAD;

/// The latest postings become a segment once there are this many.
const RECENT_POSTINGS: usize = 1 << 15;
/// This many segments of about the same size are merged into one.
const MERGED_AT_ONCE: usize = 4;
/// A write waits for the merge that it causes, so no segment grows beyond this many postings.
const MAX_SEGMENT_POSTINGS: usize = 80 * RECENT_POSTINGS;

#[derive(Default)]
pub struct Postings {
    /// These are in the order of their passages.
    segments: Vec<Part<Segment>>,
    recent: HashMap<TermHash, SmallVec<[Posting; 4]>>,
    recent_postings: usize,
}

/// The segments, and the latest postings.
#[derive(Serialize, Deserialize)]
pub struct SavedPostings(Vec<PartId>, Segment);

impl Postings {
    /// Returns a term's postings in stretches that follow one another.
    pub fn stretches(&self, term: TermHash) -> impl Iterator<Item = &[Posting]> {
        let sealed = self.segments.iter().map(move |segment| segment.get(term)).filter(|it| !it.is_empty());
        sealed.chain(self.recent.get(&term).map(SmallVec::as_slice))
    }

    pub fn get(&self, term: TermHash) -> Cow<'_, [Posting]> {
        match self.stretches(term).collect::<SmallVec<[_; 16]>>()[..] {
            [only] => Cow::Borrowed(only),
            ref several => Cow::Owned(several.concat()),
        }
    }

    /// Adds the terms of a passage that follows all earlier ones, each with its frequency.
    pub fn push(&mut self, passage: u32, counts: &[(TermHash, u32)]) {
        for &(term, count) in counts {
            self.recent.entry(term).or_default().push(passage << COUNT_BITS | MAX_COUNT.min(count));
        }
        self.recent_postings += counts.len();
        if self.recent_postings >= RECENT_POSTINGS {
            self.push_segment(self.recent_segment());
            self.recent.clear();
            self.recent_postings = 0;
        }
    }

    fn recent_segment(&self) -> Segment {
        let mut lists: Vec<_> =
            self.recent.iter().map(|(&term, list)| (term, list.iter().copied())).collect();
        lists.sort_unstable_by_key(|(term, _)| *term);
        Segment::new(self.recent_postings, lists.into_iter())
    }

    fn push_segment(&mut self, segment: Segment) {
        self.segments.push(Part::new(segment));
        while let Some(last) = self.segments.last_chunk::<MERGED_AT_ONCE>() {
            let total: usize = last.iter().map(|segment| segment.len()).sum();
            if total > MAX_SEGMENT_POSTINGS || 2 * last[0].len() > total {
                break;
            }
            let merged = Segment::merged(&last.each_ref().map(|segment| &**segment));
            self.segments.truncate(self.segments.len() - MERGED_AT_ONCE);
            self.segments.push(Part::new(merged));
        }
    }

    /// Gives each passage its new number, and drops the postings of those whose number is `DEAD`.
    pub fn renumbered(self, numbers: &[u32]) -> Self {
        let renumber = |&posting: &Posting| {
            let number = numbers[passage_of(posting)];
            (number != DEAD).then_some(number << COUNT_BITS | posting & MAX_COUNT)
        };
        let mut postings = Self::default();
        let recent = Part::new(self.recent_segment());
        for old in self.segments.into_iter().chain([recent]) {
            let lists = old.lists().map(|(term, list)| (term, list.iter().filter_map(renumber)));
            let new = Segment::new(old.len(), lists);
            if new.len() > 0 {
                postings.push_segment(new);
            }
        }
        postings
    }

    pub fn save(&self, snapshot: &mut Snapshot) -> SavedPostings {
        SavedPostings(snapshot.add_all(&self.segments), self.recent_segment())
    }

    pub fn restore(SavedPostings(ids, recent): SavedPostings, reader: PartReader<'_>) -> Option<Self> {
        Some(Self {
            segments: reader.read_all(&ids)?,
            recent: recent.lists().map(|(term, list)| (term, list.into())).collect(),
            recent_postings: recent.len(),
        })
    }
}
