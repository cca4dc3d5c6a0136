//! English stemming, stop words and time words.

use std::cell::RefCell;

use compact_str::{CompactString, ToCompactString};
use foldhash::HashMap;
use rust_stemmers::{Algorithm, Stemmer};

/// Stemming is the most expensive step for a word, so each thread caches up to this many stems.
const MAX_CACHED_STEMS: usize = 4096;

/// `word` must already be folded.
pub fn stem(word: &str) -> CompactString {
    thread_local!(static STEMS: RefCell<HashMap<CompactString, CompactString>> = RefCell::default());
    STEMS.with_borrow_mut(|stems| {
        if let Some(stem) = stems.get(word) {
            return stem.clone();
        }
        if stems.len() >= MAX_CACHED_STEMS / 8 * 7 {
            stems.clear();
        }
        let stem = Stemmer::create(Algorithm::English).stem(base_form(word)).to_compact_string();
        stems.insert(word.into(), stem.clone());
        stem
    })
}

/// Maps an irregular form to its base form. Forms that are also other words, such as `left`, are unchanged.
#[rustfmt::skip]
fn base_form(word: &str) -> &str {
    match word {
        "ate" | "eaten" => "eat", "became" => "become", "began" | "begun" => "begin", "bought" => "buy",
        "broke" | "broken" => "break", "brought" => "bring", "built" => "build", "came" => "come",
        "caught" => "catch", "chose" | "chosen" => "choose", "dealt" => "deal", "drank" | "drunk" => "drink",
        "drew" | "drawn" => "draw", "drove" | "driven" => "drive", "fed" => "feed", "felt" => "feel",
        "fell" | "fallen" => "fall", "flew" | "flown" => "fly", "forgot" | "forgotten" => "forget",
        "fought" => "fight", "found" => "find", "froze" | "frozen" => "freeze", "gave" | "given" => "give",
        "got" | "gotten" => "get", "grew" | "grown" => "grow", "heard" => "hear", "held" => "hold",
        "hid" | "hidden" => "hide", "hung" => "hang", "kept" => "keep", "knew" | "known" => "know",
        "learnt" => "learn", "led" => "lead", "lent" => "lend", "lost" => "lose", "made" => "make",
        "meant" => "mean", "met" => "meet", "paid" => "pay", "ran" => "run", "rode" | "ridden" => "ride",
        "said" => "say", "sang" | "sung" => "sing", "sat" => "sit", "saw" | "seen" => "see", "sent" => "send",
        "shot" => "shoot", "shown" => "show", "slept" => "sleep", "sold" => "sell", "spent" => "spend",
        "spoke" | "spoken" => "speak", "stole" | "stolen" => "steal", "stood" => "stand",
        "swam" | "swum" => "swim", "taught" => "teach", "thought" => "think", "threw" | "thrown" => "throw",
        "told" => "tell", "took" | "taken" => "take", "understood" => "understand",
        "went" | "gone" | "goes" => "go", "woke" | "woken" => "wake", "won" => "win",
        "wore" | "worn" => "wear", "wrote" | "written" => "write",
        "children" => "child", "feet" => "foot", "men" => "man", "mice" => "mouse", "teeth" => "tooth",
        "women" => "woman",
        _ => word,
    }
}

/// Stop words are function words, and the fragments that splitting at an apostrophe leaves.
#[rustfmt::skip]
pub fn is_stop_word(word: &str) -> bool {
    matches!(word,
        "a" | "an" | "the" | "this" | "that" | "these" | "those" | "some" | "any" | "such"
        | "i" | "me" | "my" | "we" | "us" | "our" | "you" | "your" | "he" | "him" | "his" | "she" | "her"
        | "it" | "its" | "they" | "them" | "their" | "there"
        | "what" | "which" | "who" | "whom" | "whose" | "when" | "where" | "why" | "how"
        | "am" | "is" | "are" | "was" | "were" | "be" | "been" | "being" | "do" | "does" | "did"
        | "has" | "have" | "had" | "will" | "would" | "can" | "could" | "shall" | "should" | "might"
        | "and" | "or" | "but" | "if" | "so" | "as" | "than" | "then" | "too" | "very" | "just"
        | "of" | "in" | "on" | "at" | "to" | "for" | "from" | "by" | "with" | "about" | "into"
        | "s" | "t" | "d" | "m" | "ll" | "re" | "ve")
}

/// Whether a word indicates when something happened.
#[rustfmt::skip]
pub fn mentions_time(word: &str) -> bool {
    matches!(word,
        "yesterday" | "today" | "tonight" | "tomorrow" | "ago" | "last" | "next" | "recently" | "since"
        | "weekend" | "week" | "weeks" | "month" | "months" | "year" | "years"
        | "monday" | "tuesday" | "wednesday" | "thursday" | "friday" | "saturday" | "sunday"
        | "january" | "february" | "march" | "april" | "june" | "july" | "august" | "september"
        | "october" | "november" | "december")
        || (word.len() == 4 && word.parse().is_ok_and(|year: u16| (1900..2100).contains(&year)))
}

/// Whether a query that starts with these words asks for a time.
pub fn asks_when(words: &[&str]) -> bool {
    matches!(
        words,
        ["when", ..]
            | ["since", "when", ..]
            | ["how", "long", ..]
            | ["what" | "which", "year" | "month" | "day" | "date", ..]
    ) || matches!(words, ["in" | "on", "what" | "which", "year" | "month" | "day" | "date", ..])
}
