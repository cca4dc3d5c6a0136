//! English stemming, and the English words that show what a text or a query is for.

use compact_str::CompactString;
use rust_stemmers::{Algorithm, Stemmer};
use smallvec::SmallVec;

/// `word` must already be folded.
pub fn stem(word: &str) -> CompactString {
    Stemmer::create(Algorithm::English).stem(base_form(word)).as_ref().into()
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

/// Whether a query asks for a list, as "Which countries…" and "What does she own?" do. A later answer to
/// such a query is likely to add to an earlier one.
pub fn asks_for_several(words: &[&str]) -> bool {
    match words {
        ["what", "do" | "does" | "did", rest @ ..] => {
            !rest.iter().any(|it| matches!(*it, "with" | "for" | "as"))
        }
        ["what" | "which", noun, ..] => {
            noun.ends_with('s')
                && !is_stop_word(noun)
                && !["ss", "us", "is"].iter().any(|it| noun.ends_with(it))
        }
        _ => false,
    }
}

/// Whether a query asks what its reader said, as "What did you recommend?" does.
pub fn asks_what_you_said(words: &[&str]) -> bool {
    words.windows(2).any(|pair| match pair {
        ["did" | "have" | "had", "you"] | ["you", "said" | "told" | "gave" | "wrote"] => true,
        ["your", noun] => matches!(&*stem(noun), "advic" | "suggest" | "recommend" | "answer" | "repli"),
        ["you", verb] => verb.ends_with("ed") && !verb.ends_with("eed"),
        _ => false,
    })
}

/// Whether a word asks what went on, without naming a subject. `word` must be in lower case.
pub fn asks_for_events(word: &str) -> bool {
    matches!(
        &*stem(word),
        "happen"
            | "do"
            | "done"
            | "go"
            | "get"
            | "up"
            | "work"
            | "talk"
            | "discuss"
            | "say"
            | "tell"
            | "mention"
            | "ask"
            | "chat"
            | "convers"
            | "learn"
            | "note"
            | "save"
            | "store"
            | "rememb"
            | "memori"
            | "remind"
            | "show"
            | "list"
            | "recap"
            | "summari"
            | "summaris"
            | "summar"
            | "anyth"
            | "everyth"
            | "all"
            | "thing"
            | "event"
            | "activ"
            | "new"
            | "news"
            | "user"
            | "pleas"
    )
}

/// Whether a word can be left out without changing what a text says. `word` must be in lower case.
pub fn is_filler(word: &str) -> bool {
    matches!(
        word,
        "" | "a" | "an" | "the" | "is" | "are" | "am" | "please" | "again" | "just" | "oh" | "hey" | "um"
    )
}

/// Removes a contracted "is", "am" or "are".
pub fn without_contraction(word: &str) -> &str {
    let without_end = word.strip_suffix(['s', 'm']).or_else(|| word.strip_suffix("re"));
    without_end.and_then(|rest| rest.strip_suffix(['\'', '’'])).unwrap_or(word)
}

pub fn is_negation(word: &str) -> bool {
    ["no", "not", "never", "cannot"].iter().any(|it| word.eq_ignore_ascii_case(it))
        || word.ends_with("n't")
        || word.ends_with("n’t")
}

pub fn is_first_person(word: &str) -> bool {
    let word = word.split(['\'', '’']).next().unwrap_or(word);
    ["i", "my", "we", "our"].iter().any(|it| word.eq_ignore_ascii_case(it))
}

/// The functions below take a text in lower case, with plain apostrophes.
fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '\'').filter(|word| !word.is_empty())
}

/// Whether a clause that is not a question speaks in the first person.
pub fn tells_of_writer(text: &str) -> bool {
    let clauses = text.split_inclusive(['.', '!', '?', ',', '\n']);
    clauses.filter(|clause| !clause.ends_with('?')).flat_map(words).any(is_first_person)
}

pub fn gives_instruction(text: &str) -> bool {
    text.split(['.', '!', '?', ':', ';', '\n']).any(|sentence| {
        let words: SmallVec<[&str; 32]> = words(sentence).skip_while(|word| *word == "please").collect();
        let starts_preference = |at: usize| {
            matches!(
                words[at..],
                ["i" | "we", "prefer", ..] | ["i" | "we", _, "prefer", ..] | ["prefers", ..]
            ) || matches!(words[at..], ["from", "now", "on", ..] | ["i'd" | "we'd", "rather", ..])
        };
        (0..words.len()).any(starts_preference)
            || matches!(words[..], ["always" | "never" | "don't" | "avoid", ..])
            || matches!(words[..], ["do", "not", ..] | ["remember", "to", ..] | ["make", "sure", ..])
    })
}

pub fn acknowledges(text: &str) -> bool {
    matches!(
        words(text).next(),
        Some(
            "thanks" | "thank" | "ok" | "okay" | "yes" | "yeah" | "no" | "sure" | "sounds" | "great" | "cool"
        )
    )
}

pub fn adds(text: &str) -> bool {
    let mut last = "";
    words(text).inspect(|word| last = word).any(|word| matches!(word, "also" | "another" | "additionally"))
        || last == "too"
        || text.contains("as well")
}
