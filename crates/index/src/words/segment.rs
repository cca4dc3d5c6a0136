//! An immutable map from terms to their postings, for a stretch of passages.
//!
//! Most terms of a large vocabulary occur once, so a term is kept only as a hash. Among ten million terms, the
//! chance that any two share a hash is about three in a million.

use serde::{Deserialize, Serialize};

use crate::part::as_bytes;

pub type TermHash = u64;

pub fn hash_of(term: &str) -> TermHash {
    xxhash_rust::xxh3::xxh3_64(term.as_bytes())
}

/// A passage's number, followed by four bits for the term's frequency in it. Higher counts would add little.
pub type Posting = u32;
pub const COUNT_BITS: u32 = 4;
pub const MAX_COUNT: u32 = (1 << COUNT_BITS) - 1;

pub fn passage_of(posting: Posting) -> usize {
    (posting >> COUNT_BITS) as usize
}

/// A bucket has about this many terms, which fill one cache line.
const BUCKET_TERMS: usize = 8;

#[derive(Serialize, Deserialize)]
pub struct Segment {
    /// These are sorted.
    #[serde(with = "as_bytes")]
    terms: Vec<TermHash>,
    /// The range of hashes is divided evenly into buckets. This has each one's first term, and then the end.
    #[serde(with = "as_bytes")]
    buckets: Vec<u32>,
    /// Where each term's postings end.
    #[serde(with = "as_bytes")]
    ends: Vec<u32>,
    #[serde(with = "as_bytes")]
    postings: Vec<Posting>,
}

fn bucket_of(term: TermHash, buckets: usize) -> usize {
    ((u128::from(term) * buckets as u128) >> 64) as usize
}

impl Segment {
    /// `lists` must be sorted by term. The lists of one term are joined in the order given.
    pub fn new<L: IntoIterator<Item = Posting>>(
        capacity: usize,
        lists: impl Iterator<Item = (TermHash, L)>,
    ) -> Self {
        let (mut terms, mut ends, mut postings) = (Vec::new(), Vec::new(), Vec::with_capacity(capacity));
        for (term, list) in lists {
            let start = postings.len();
            postings.extend(list);
            match ends.last_mut() {
                Some(end) if terms.last() == Some(&term) => *end = postings.len() as u32,
                _ if postings.len() == start => {}
                _ => {
                    terms.push(term);
                    ends.push(postings.len() as u32);
                }
            }
        }
        terms.shrink_to_fit();
        ends.shrink_to_fit();
        postings.shrink_to_fit();
        let count = terms.len() / BUCKET_TERMS + 1;
        let mut buckets = Vec::with_capacity(count + 1);
        for (position, &term) in (0..).zip(&terms) {
            buckets.resize(bucket_of(term, count) + 1, position);
        }
        buckets.resize(count + 1, terms.len() as u32);
        Self { terms, buckets, ends, postings }
    }

    /// Joins segments whose passages follow one another.
    pub fn merged(segments: &[&Self]) -> Self {
        let mut cursors = vec![0; segments.len()];
        let lists = std::iter::from_fn(|| {
            let next_term =
                |(number, segment): (usize, &&Self)| Some((*segment.terms.get(cursors[number])?, number));
            let (term, number) = segments.iter().enumerate().filter_map(next_term).min()?;
            cursors[number] += 1;
            Some((term, segments[number].list_at(cursors[number] - 1).iter().copied()))
        });
        Self::new(segments.iter().map(|segment| segment.len()).sum(), lists)
    }

    /// Returns the number of postings.
    pub fn len(&self) -> usize {
        self.postings.len()
    }

    fn list_at(&self, position: usize) -> &[Posting] {
        let start = position.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.postings[start as usize..self.ends[position] as usize]
    }

    pub fn get(&self, term: TermHash) -> &[Posting] {
        let bucket = bucket_of(term, self.buckets.len() - 1);
        let [start, end] = [bucket, bucket + 1].map(|at| self.buckets[at] as usize);
        self.terms[start..end].binary_search(&term).map_or(&[], |position| self.list_at(start + position))
    }

    pub fn lists(&self) -> impl Iterator<Item = (TermHash, &[Posting])> {
        self.terms.iter().enumerate().map(|(position, &term)| (term, self.list_at(position)))
    }
}
