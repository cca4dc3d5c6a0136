//! Remembers the hashes of recent words' stems, since stemming is the most expensive step for a word.

use std::sync::atomic::{AtomicU64, Ordering};

use super::language::stem;
use super::segment::{TermHash, hash_of};

const ENTRIES: usize = 1 << 16;

/// Each entry is a stem's hash, and that hash XOR the word's. An entry that two threads have written at once
/// therefore matches no word.
static CACHE: [[AtomicU64; 2]; ENTRIES] = [const { [AtomicU64::new(0), AtomicU64::new(0)] }; ENTRIES];

/// `word` must already be folded.
pub fn stem_hash(word: &str) -> TermHash {
    let word_hash = hash_of(word);
    let [term, check] = &CACHE[word_hash as usize % ENTRIES];
    let mut hash = term.load(Ordering::Relaxed);
    if hash ^ check.load(Ordering::Relaxed) != word_hash {
        hash = hash_of(&stem(word));
        term.store(hash, Ordering::Relaxed);
        check.store(hash ^ word_hash, Ordering::Relaxed);
    }
    hash
}
