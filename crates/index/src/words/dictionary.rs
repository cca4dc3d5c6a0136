//! Maps each term to its postings, in few bytes for each term.
//!
//! Most terms of a large vocabulary occur once, so a term is kept only as a hash, and a lone posting needs no
//! list. Among ten million terms, the chance that any two share a hash is about three in a million.

use foldhash::HashMap;
use smallvec::{SmallVec, smallvec};

use crate::slot::DEAD;

/// A passage's number, followed by four bits for the term's frequency in it. Higher counts would add little.
pub type Posting = u32;
pub const COUNT_BITS: u32 = 4;
pub const MAX_COUNT: u32 = (1 << COUNT_BITS) - 1;

pub fn passage_of(posting: Posting) -> usize {
    (posting >> COUNT_BITS) as usize
}

/// A growing map holds its old and its new table at once, so the terms are spread over several maps.
const MAPS: usize = 16;

/// A 64-bit hash. As two halves, it needs no padding beside a posting.
type Key = [u32; 2];

fn key_of(term: &str) -> Key {
    let hash = xxhash_rust::xxh3::xxh3_64(term.as_bytes());
    [hash as u32, (hash >> 32) as u32]
}

/// A map's value is a term's only posting, or else the position of its list followed by a count of 0.
fn list_in(value: u32) -> Option<usize> {
    (value & MAX_COUNT == 0).then(|| passage_of(value))
}

/// Returns `None` if the posting's passage is dead.
fn renumbered(posting: Posting, numbers: &[u32]) -> Option<Posting> {
    let number = numbers[passage_of(posting)];
    (number != DEAD).then_some(number << COUNT_BITS | posting & MAX_COUNT)
}

#[derive(Default)]
pub struct Dictionary {
    maps: [HashMap<Key, u32>; MAPS],
    lists: Vec<SmallVec<[Posting; 4]>>,
}

impl Dictionary {
    pub fn get(&self, term: &str) -> &[Posting] {
        let key = key_of(term);
        self.maps[key[0] as usize % MAPS].get(&key).map_or(&[], |value| self.postings_in(value))
    }

    fn postings_in<'a>(&'a self, value: &'a u32) -> &'a [Posting] {
        list_in(*value).map_or(std::slice::from_ref(value), |list| &self.lists[list])
    }

    /// The posting's count must not be 0, and its passage must follow those that the term already has.
    pub fn push(&mut self, term: &str, posting: Posting) {
        let key = key_of(term);
        let add = |value: &mut u32| match list_in(*value) {
            Some(list) => self.lists[list].push(posting),
            None => {
                self.lists.push(smallvec![*value, posting]);
                *value = (self.lists.len() as u32 - 1) << COUNT_BITS;
            }
        };
        self.maps[key[0] as usize % MAPS].entry(key).and_modify(add).or_insert(posting);
    }

    /// Gives each passage its new number, and drops the postings of those whose number is `DEAD`.
    pub fn renumber(&mut self, numbers: &[u32]) {
        let mut old_lists = std::mem::take(&mut self.lists);
        for map in &mut self.maps {
            map.retain(|_, value| {
                let Some(list) = list_in(*value) else {
                    return renumbered(*value, numbers).map(|new| *value = new).is_some();
                };
                let old = std::mem::take(&mut old_lists[list]);
                let live = old.into_iter().filter_map(|posting| renumbered(posting, numbers));
                store(&mut self.lists, live.collect()).map(|new| *value = new).is_some()
            });
            map.shrink_to_fit();
        }
    }

    /// Returns each term's hash, its number of postings, and the postings, as little-endian 32-bit numbers.
    pub fn save(&self, numbers: &[u32]) -> Vec<u8> {
        let mut bytes = Vec::new();
        let mut live = Vec::new();
        for (key, value) in self.maps.iter().flatten() {
            live.extend(self.postings_in(value).iter().filter_map(|&posting| renumbered(posting, numbers)));
            if !live.is_empty() {
                let head = [key[0], key[1], live.len() as u32];
                bytes.extend(head.into_iter().chain(live.drain(..)).flat_map(u32::to_le_bytes));
            }
        }
        bytes
    }

    pub fn restore(bytes: &[u8]) -> Self {
        let mut dictionary = Self::default();
        let mut numbers = bytes.as_chunks().0.iter().map(|four| u32::from_le_bytes(*four));
        while let [Some(low), Some(high), Some(count)] = [(); 3].map(|()| numbers.next()) {
            let value = store(&mut dictionary.lists, numbers.by_ref().take(count as usize).collect());
            dictionary.maps[low as usize % MAPS].extend(value.map(|value| ([low, high], value)));
        }
        dictionary
    }
}

/// Returns the map's value for these postings, or `None` if there are none.
fn store(lists: &mut Vec<SmallVec<[Posting; 4]>>, postings: SmallVec<[Posting; 4]>) -> Option<u32> {
    if postings.len() < 2 {
        return postings.first().copied();
    }
    lists.push(postings);
    Some((lists.len() as u32 - 1) << COUNT_BITS)
}
