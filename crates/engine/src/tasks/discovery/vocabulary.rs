//! The English words that may differ between two statements of one finding.
//!
//! No list here names a difference. A word that is not listed always counts, so a gap in a list can only make
//! a repeat look novel.

/// Words that start a phrase which can move within its sentence.
pub const PREPOSITIONS: &[&str] = &[
    "above", "across", "after", "against", "among", "as", "at", "before", "below", "between", "by", "during",
    "for", "from", "in", "inside", "into", "near", "on", "onto", "outside", "over", "per", "since",
    "through", "to", "under", "until", "with", "within", "without",
];

/// Words that start a clause which can stand before or after the main one.
pub const SUBORDINATORS: &[&str] = &["although", "because", "if", "once", "unless", "when", "while"];

/// A phrase that moves past one of these words applies to something else.
pub const CONNECTIVES: &[&str] = &["and", "but", "no", "nor", "not", "only", "or", "so", "than", "whereas"];

pub const ARTICLES: &[&str] = &["a", "an", "the", "its", "their"];
pub const FORMS_OF_BE: &[&str] = &["is", "are", "was", "were", "be", "been", "being"];
pub const FORMS_OF_HAVE: &[&str] = &["has", "have", "had"];
pub const FORMS_OF_DO: &[&str] = &["do", "does", "did"];

pub fn is_function_word(word: &str) -> bool {
    let lists = [PREPOSITIONS, SUBORDINATORS, CONNECTIVES, ARTICLES, FORMS_OF_BE, FORMS_OF_HAVE, FORMS_OF_DO];
    ["of", "it", "we", "that"].contains(&word) || lists.iter().any(|list| list.contains(&word))
}

/// An opening such as "Our tests show that" or "Notably," adds nothing to a finding, if it has only these words.
pub const REPORTING: &str = "I we our the a it this these has have was is been also again analysis benchmark \
    data experiment measurement profiling result run simulation calculation study test work conclude confirm \
    demonstrate determine discover establish find found indicate learn note observe report reveal saw see \
    seen show shown turn out verify verified according to in importantly indeed interestingly notably overall \
    surprisingly";

/// "X is a stable compound" says no more than "X is stable".
pub const GENERIC_NOUNS: &str = "compound material substance thing one";

/// Words that make the number after them approximate.
pub const APPROXIMATIONS: &str = "about approximately around roughly ~ ≈";

/// "A is softer than B" says that B is harder than A. The first word of each pair turns into the second.
pub const CONVERSES: &str = "less more, fewer more, lower higher, smaller larger, slower faster, softer harder, \
    weaker stronger, worse better, shorter longer, thinner thicker, lighter heavier, narrower wider";

/// The first expression of each line stands for the others. Regular inflections need no entry.
#[rustfmt::skip]
pub const SYNONYMS: &[&str] = &[
    // Verbs that only attach a property to its subject
    "is, is found to be, was found to be, were found to be, is measured to be, was measured to be, \
        is shown to be, was shown to be, was observed to be, is located, was measured at, was measured as, turns out to be, proves to be, equals, amounts to, stands at, =",
    "has, exhibits, shows, displays, possesses",
    "does, was found to, were found to, is shown to, was shown to, were shown to, was observed to",
    "has a melting point of, melts at",
    "has a boiling point of, boils at",
    "is soluble in, dissolves in",
    // Change
    "increase, raise, rise, rose, risen, boost, elevate, extend, prolong, lengthen, goes up, went up",
    "decrease, reduce, lower, cut, drop, fall, fell, fallen, decline, diminish, shorten, goes down, went down",
    "improve, enhance",
    "worsen, degrade, deteriorate, impair",
    "accelerate, speed up, sped up",
    "slow, slow down",
    "remain, stay",
    "retain, keep, kept, maintain, preserve",
    "become, became",
    "transform into, transform to, turn into, convert into, convert to, change into",
    "decompose, break down, broke down",
    "start, begin, began, begun",
    "reach, achieve, attain",
    // Cause
    "cause, lead to, led to, result in, give rise to, gave rise to, trigger, induce",
    "is caused by, is due to, was due to, are due to, were due to, results from, stems from, arises from",
    "because of, due to, owing to",
    "inhibit, suppress",
    "affect, influence",
    "does not affect, has no effect on, had no effect on, have no effect on",
    "fix, resolve, solve",
    "remove, eliminate, delete",
    "prevent, block",
    "produce, yield, give, gave, generate",
    "need, require",
    "use, used, using, employ",
    "occur, happen, take place, took place",
    "outperform, beat",
    "take, took",
    "make, made",
    "grow, grew, grown",
    "lose, lost",
    "run, ran",
    "bind, bind to",
    // Comparison and place
    "higher, greater",
    "larger, bigger",
    "large, big",
    "faster, quicker",
    "quickly, rapidly",
    "almost, nearly",
    "below, beneath",
    "when, whenever",
    "per, for each, for every",
    "not, non",
    "can not, cannot, is unable to, are unable to",
    // Nouns
    "lifetime, life, lifespan",
    "room temperature, ambient temperature",
    // Numbers and units
    "2, two", "3, three", "4, four", "5, five", "6, six", "7, seven", "8, eight", "9, nine", "10, ten",
    "11, eleven", "12, twelve",
    "times, fold, ×",
    "%, percent, per cent",
    "°C, degrees Celsius, degrees C",
    "°F, degrees Fahrenheit, degrees F",
    "K, kelvin",
    "V, volt",
    "eV, electronvolt, electron volt",
    "nm, nanometre, nanometer",
    "μm, micrometre, micrometer, micron",
    "mm, millimetre, millimeter",
    "ms, millisecond",
    "s, second, sec",
    "min, minute",
    "h, hour, hr",
    "MB, megabyte",
    "GB, gigabyte",
];
