//! What ranking needs to know about a memory's text as a whole.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::english::{self, is_stop_word};

/// Only a text of up to this many bytes can be a question, an instruction or an acknowledgement.
const SHORT_BYTES: usize = 1536;

#[derive(Clone, Copy, Debug, Default)]
pub struct Profile {
    /// A hash of the author and the words in their order, without filler words and punctuation. It is 0 for a
    /// memory that is never a copy of another.
    pub wording: u64,
    /// A hash of a short text's names, numbers and negations.
    pub details: u16,
    /// The number of words other than stop words.
    pub words: u16,
    /// The text ends in a question, and its writer says nothing about themselves.
    pub is_question: bool,
    /// The text gives a standing instruction or a preference, as in "Always use tabs".
    pub is_instruction: bool,
    /// The text opens with a word such as "Thanks".
    pub is_acknowledgement: bool,
    /// The text has a word such as "also", so it adds to earlier facts and does not replace them.
    pub is_addition: bool,
}

/// A profile as the index stores it: the wording, the details, the number of words and the flags.
pub type PackedProfile = [u16; 7];

impl From<Profile> for PackedProfile {
    fn from(profile: Profile) -> Self {
        let [a, b, c, d] = bytemuck::cast(profile.wording);
        let flags =
            [profile.is_question, profile.is_instruction, profile.is_acknowledgement, profile.is_addition];
        [
            a,
            b,
            c,
            d,
            profile.details,
            profile.words,
            flags.iter().rfold(0, |bits, &it| bits << 1 | u16::from(it)),
        ]
    }
}

impl From<PackedProfile> for Profile {
    #[inline]
    fn from([wording @ .., details, words, flags]: PackedProfile) -> Self {
        let [is_question, is_instruction, is_acknowledgement, is_addition] =
            [0, 1, 2, 3].map(|bit| flags >> bit & 1 == 1);
        let wording = bytemuck::cast(wording);
        Self { wording, details, words, is_question, is_instruction, is_acknowledgement, is_addition }
    }
}

fn bare(token: &str) -> &str {
    let is_plain = |byte: Option<&u8>| byte.is_some_and(u8::is_ascii_alphanumeric);
    if is_plain(token.as_bytes().first()) && is_plain(token.as_bytes().last()) {
        return token;
    }
    token.trim_end_matches(['.', ',', '!', '?', ';', ':', '"', '。', '？', '！']).trim_start_matches('"')
}

/// Signs stay, so that `-20` differs from `20`. So does the case of a short word, so that `Co` differs from `CO`.
fn wording(author: Option<&str>, text: &str, is_question: bool) -> u64 {
    let mut hash = xxh3_64_with_seed(author.unwrap_or_default().as_bytes(), is_question.into());
    let mut lower_case = String::new();
    for token in text.split_whitespace().map(bare) {
        lower_case.clear();
        lower_case.push_str(token);
        lower_case.make_ascii_lowercase();
        let word = english::without_contraction(&lower_case);
        if !english::is_filler(word) {
            let word = if token.len() > 2 || is_stop_word(word) { word } else { token };
            hash = xxh3_64_with_seed(word.as_bytes(), hash);
        }
    }
    hash.max(1)
}

fn details(text: &str) -> u16 {
    let mut starts_sentence = true;
    let mut sum = 0u16;
    for token in text.split_whitespace() {
        let word = bare(token);
        let is_name =
            !starts_sentence && word.starts_with(char::is_uppercase) && !english::is_first_person(word);
        if is_name || word.contains(|c: char| c.is_numeric()) {
            sum = sum.wrapping_add(xxh3_64_with_seed(word.as_bytes(), 0) as u16);
        }
        sum = sum.wrapping_add(english::is_negation(word).into());
        starts_sentence = token.ends_with(['.', '!', '?']);
    }
    sum
}

impl Profile {
    pub fn of(author: Option<&str>, text: &str, words: usize) -> Self {
        let words = u16::try_from(words).unwrap_or(u16::MAX);
        if text.len() > SHORT_BYTES {
            return Self { wording: wording(author, text, false), words, ..Self::default() };
        }
        let mut lower_case = text.trim().to_lowercase();
        if !text.is_ascii() {
            lower_case = lower_case.replace('’', "'");
        }
        let is_question = lower_case.ends_with(['?', '？', '؟']) && !english::tells_of_writer(&lower_case);
        Self {
            wording: wording(author, text, is_question),
            details: details(text),
            words,
            is_question,
            is_instruction: english::gives_instruction(&lower_case),
            is_acknowledgement: english::acknowledges(&lower_case),
            is_addition: english::adds(&lower_case),
        }
    }
}
