//! Pairs the new notes of a file with the removed ones that they are edits of.

use foldhash::{HashMap, HashSet};
use memoryd_db::Transaction;
use memoryd_index::Row;
use memoryd_protocol::{Name, Result};
use memoryd_records::Parts;
use unicode_segmentation::UnicodeSegmentation;

use super::entry::Entry;

/// With more pairs than this, a file was rewritten as a whole, and notes are paired only by their lines.
const MOST_COMPARISONS: usize = 40_000;
const COMPARED_WORDS: usize = 100;
/// The share of their words that two notes on different lines must have in common.
const MIN_SIMILARITY: f64 = 0.5;

/// Returns a text's first words, without those of the title and headings, which its neighbours share.
fn own_words(text: &str, title: Option<&Name>, headings: &[Name]) -> HashSet<String> {
    let context = title.into_iter().chain(headings).flat_map(|name| name.unicode_words());
    let context: HashSet<String> = context.map(str::to_lowercase).collect();
    text.unicode_words()
        .map(str::to_lowercase)
        .filter(|word| !context.contains(word))
        .take(COMPARED_WORDS)
        .collect()
}

fn similarity(one: &HashSet<String>, other: &HashSet<String>) -> f64 {
    2.0 * one.intersection(other).count() as f64 / (one.len() + other.len()).max(1) as f64
}

/// Returns the earlier version of each of one file's `added` notes, if it has one.
pub fn earlier_versions<'r>(
    txn: &Transaction<'_>,
    added: &[Entry<'_>],
    removed: &'r [Row],
) -> Result<Vec<Option<&'r Row>>> {
    let Some(title) = added.first().map(|entry| entry.file.title.as_ref()) else { return Ok(Vec::new()) };
    let mut old_words = Vec::new();
    let mut by_place = HashMap::default();
    for (old, row) in removed.iter().enumerate() {
        let memory = txn.read(row.id, Parts::default())?.memory;
        let headings = memory.note_headings();
        if added.len() * removed.len() <= MOST_COMPARISONS {
            old_words.push(own_words(memory.content.text.as_deref().unwrap_or_default(), title, &headings));
        }
        by_place.insert((row.note().and_then(|note| note.line), headings), old);
    }

    // Each candidate is its similarity, and the positions of its new and old notes.
    let mut candidates = Vec::new();
    for (new, Entry { note, .. }) in added.iter().enumerate() {
        let words = own_words(&note.text, title, note.headings());
        let in_place = by_place.get(&(Some(note.line), note.headings().to_vec()));
        let similar =
            old_words.iter().enumerate().map(|(old, others)| (similarity(&words, others), new, old));
        candidates.extend(similar.filter(|(score, ..)| *score >= MIN_SIMILARITY));
        candidates.extend(in_place.map(|&old| (0.0, new, old)));
    }
    candidates.sort_by(|one, other| other.0.total_cmp(&one.0));

    let mut earlier = vec![None; added.len()];
    let mut taken = HashSet::default();
    for (_, new, old) in candidates {
        if earlier[new].is_none() && taken.insert(old) {
            earlier[new] = Some(&removed[old]);
        }
    }
    Ok(earlier)
}
