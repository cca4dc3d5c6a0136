//! Recognises a text's language by its script and its function words, and stems its words.

use std::borrow::Cow;
use std::sync::LazyLock;

use compact_str::{CompactString, format_compact};
use foldhash::HashMap;
use rust_stemmers::{Algorithm, Stemmer};

use super::english;
use super::script::{fold, is_emoji, is_latin, is_unspaced, runs};

/// The language is judged by this many words at the start of a text.
const SAMPLE_WORDS: usize = 48;
/// In prose, at least one of this many words is a function word. Code and tables have fewer.
const WORDS_PER_FUNCTION_WORD: usize = 8;
/// A character of a script such as Chinese says about as much as this many Latin letters.
const LETTERS_PER_UNSPACED: usize = 3;

/// The languages in Latin script that have a stemmer, each with its commonest function words, folded.
#[rustfmt::skip]
const LANGUAGES: [(Algorithm, &str); 10] = [
    (Algorithm::German, "der die das den dem des ein eine einen einem einer und oder aber ist sind war waren bin \
        hat habe haben wird werden wurde ich du er sie es wir ihr mein meine meinen meiner meinem mir mich nicht \
        mit von zu zum zur auf aus bei nach fur im in an am um wo wie was wer wann warum welche welcher dass sich"),
    (Algorithm::French, "le la les l un une des du de d et ou mais est sont suis etait ai a ont je j tu il elle \
        nous vous ils elles mon ma mes son sa ses notre ne pas dans sur pour avec par au aux en ce cette ces que \
        qu qui quel quelle quand comment se"),
    (Algorithm::Spanish, "el la los las un una unos unas de del y o pero es son soy esta estan fue tengo tiene yo \
        ella nosotros mi mis tu su sus me se no en con por para al a que cual quien donde cuando como muy lo"),
    (Algorithm::Italian, "il lo la i gli le l un una uno di del della dei delle e o ma sono ho ha hanno abbiamo \
        io lui lei noi mio mia miei suo sua mi si non in nel nella con per su da al alla a che chi dove quando \
        qual quale questo"),
    (Algorithm::Portuguese, "o a os as um uma de do da dos das e ou mas sao sou esta estao foi tenho tem eu ele \
        ela nos meu minha meus seu sua se nao em no na nas com por para ao que qual quem onde quando como voce"),
    (Algorithm::Dutch, "de het een en of maar is zijn ben was heb heeft hebben wordt ik jij je hij zij wij we \
        mijn niet in op met van voor naar bij aan uit dat die deze wat waar wie wanneer hoe ook"),
    (Algorithm::Swedish, "en ett och eller men ar var har hade jag du han hon vi min mitt mina inte i pa med av \
        for till fran att det den som vad vem nar hur"),
    (Algorithm::Norwegian, "en et og eller men er var har hadde havde jeg du han hun vi min mitt mit mine ikke i \
        pa med av af for til fra at det den som hva hvad hvem hvor"),
    (Algorithm::Finnish, "ja tai mutta on ovat olen oli ei mina sina han minun minulla se tama etta kun mika \
        missa kuka milloin miten kanssa myos"),
    (Algorithm::Turkish, "bir ve veya ama bu su ben sen biz benim icin ile de da mi ne nerede kim nasil cok var \
        yok degil gibi daha"),
];

/// Maps each function word to the set of its languages, with one bit for each.
static FUNCTION_WORDS: LazyLock<HashMap<&str, u16>> = LazyLock::new(|| {
    let mut languages_of = HashMap::default();
    for (position, (_, words)) in LANGUAGES.iter().enumerate() {
        for word in words.split_whitespace() {
            *languages_of.entry(word).or_default() |= 1 << position;
        }
    }
    languages_of
});

/// One of the languages in Latin script, other than English, that have a stemmer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Language(usize);

impl Language {
    pub fn all() -> impl Iterator<Item = Self> {
        (0..LANGUAGES.len()).map(Self)
    }

    /// Returns the term that marks a passage in this language.
    pub fn marker(self) -> CompactString {
        format_compact!("#language{}", self.0)
    }

    /// `word` must be in lower case, with its accents. The term cannot collide with an English stem.
    pub fn stem_term(self, word: &str) -> CompactString {
        format_compact!("~{}", fold(&Stemmer::create(LANGUAGES[self.0].0).stem(word)))
    }

    /// `word` must already be folded.
    pub fn is_stop_word(self, word: &str) -> bool {
        let is_negation =
            matches!(word, "nicht" | "pas" | "no" | "non" | "nao" | "niet" | "inte" | "ikke" | "ei");
        !is_negation && FUNCTION_WORDS.get(word).is_some_and(|languages| languages & 1 << self.0 != 0)
    }
}

/// Stems a folded word in the main language of its script.
pub fn stem(word: &str) -> CompactString {
    let algorithm = match word.chars().next() {
        Some('\u{370}'..='\u{3ff}') if word.chars().count() > 3 => Algorithm::Greek,
        Some('\u{400}'..='\u{4ff}') => Algorithm::Russian,
        Some('\u{600}'..='\u{6ff}') => Algorithm::Arabic,
        _ => return english::stem(word),
    };
    Stemmer::create(algorithm).stem(word).into()
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Detected {
    /// The likeliest language, unless that is English or has no stemmer. It may be a weak guess.
    pub language: Option<Language>,
    /// Whether the text is clearly not English.
    pub is_not_english: bool,
}

/// Whether a text is clearly in another language than English. A few words may be too little to tell.
pub fn is_not_english(text: &str) -> bool {
    detect(text).is_not_english
}

pub fn detect(text: &str) -> Detected {
    let (mut words, mut accented, mut english) = (0, 0, 0);
    let (mut latin_letters, mut other_letters) = (0, 0);
    let mut seen = Vec::new();
    let mut votes = [0; LANGUAGES.len()];
    for (run, _) in runs(text).take(SAMPLE_WORDS) {
        for c in run.chars() {
            match c {
                _ if c.is_ascii() || is_latin(c) => latin_letters += 1,
                _ if is_unspaced(c) => other_letters += LETTERS_PER_UNSPACED,
                _ => other_letters += usize::from(c.is_alphabetic() || is_emoji(c)),
            }
        }
        words += 1;
        // A capital within a text marks a name, such as Los Angeles, which says nothing about the language.
        if words > 1 && run != "I" && run.starts_with(char::is_uppercase) {
            continue;
        }
        accented += usize::from(!run.is_ascii() && run.chars().all(is_latin));
        let is_folded = run.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase());
        let folded: Cow<'_, str> = if is_folded { run.into() } else { fold(run).into() };
        let is_english = english::is_stop_word(&folded);
        let function_word = FUNCTION_WORDS.get_key_value(&*folded);
        english += usize::from(is_english);
        if let Some((word, languages)) = function_word.filter(|(word, _)| is_english || !seen.contains(word))
        {
            seen.push(word);
            for (position, count) in votes.iter_mut().enumerate() {
                *count += usize::from(languages >> position & 1);
            }
        }
    }
    // The first of the languages wins a tie.
    let best = votes.into_iter().enumerate().rev().max_by_key(|&(_, count)| count);
    let best = best.filter(|&(_, count)| count > english);
    // Variables such as `e` and `y` are function words too, so one longer word is needed.
    let has_longer_word = seen.iter().any(|word| word.len() > 1 && !english::is_stop_word(word));
    let by_function_words = best.is_some_and(|(_, count)| {
        count + accented.min(1) >= 2 && count * WORDS_PER_FUNCTION_WORD >= words && has_longer_word
    });
    let by_accents = accented >= 2 && accented > 2 * english && accented * 4 >= words;
    Detected {
        language: best.map(|(position, _)| Language(position)),
        is_not_english: other_letters > latin_letters || by_function_words || by_accents,
    }
}
