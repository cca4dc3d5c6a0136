//! Reads the items of a list, and the words that lead in to them.

/// Of a longer paragraph, only the last sentences go with each item.
const LEAD_IN_BYTES: usize = 400;
/// A whole sentence that has one of these words is about the list that follows it.
const CUES: [&str; 12] = [
    "following",
    "follows",
    "below",
    "these",
    "not",
    "never",
    "no",
    "don't",
    "avoid",
    "unless",
    "except",
    "only",
];

fn without_emphasis(text: &str) -> &str {
    text.trim_end().trim_end_matches(['*', '_'])
}

fn ends_with_colon(text: &str) -> bool {
    without_emphasis(text).ends_with([':', '：'])
}

pub fn ends_sentence(text: &str) -> bool {
    without_emphasis(text).trim_end_matches(['"', '”', ')']).ends_with(['.', '!', '?', '。', '！', '？'])
}

/// Whether a paragraph only introduces what follows, as "Never run:" and "**Alice**" do.
pub fn is_label(paragraph: &str) -> bool {
    let is_bold =
        paragraph.starts_with("**") && paragraph.ends_with("**") && paragraph.matches("**").count() == 2;
    ends_with_colon(paragraph) || (is_bold && !ends_sentence(paragraph))
}

/// The words that go before each item of a list.
pub struct LeadIn {
    words: String,
    /// Whether the paragraph says nothing else, and so needs no memory of its own.
    pub is_whole_paragraph: bool,
}

impl LeadIn {
    /// `is_attached` means that no blank line separates the paragraph from the list.
    pub fn of(paragraph: &str, is_attached: bool) -> Option<Self> {
        let all = paragraph.split_whitespace().collect::<Vec<_>>().join(" ");
        let mut words = &all[all.ceil_char_boundary(all.len().saturating_sub(LEAD_IN_BYTES))..];
        if words.len() < all.len() {
            words = words.split_once(". ").or(words.split_once(' ')).map_or(words, |(_, rest)| rest);
        }
        let last_sentence = words.rsplit(". ").next().unwrap_or(words).to_lowercase().replace('’', "'");
        let has_cue = last_sentence
            .split(|it: char| !it.is_alphabetic() && it != '\'')
            .any(|word| CUES.contains(&word));
        let is_open = !ends_sentence(words);
        (is_open || is_attached || has_cue).then(|| Self {
            words: if is_open && !ends_with_colon(words) { format!("{words}:") } else { words.into() },
            is_whole_paragraph: is_open && words.len() == all.len(),
        })
    }

    pub fn before(&self, item: &str) -> String {
        format!("{} {item}", self.words)
    }
}

/// Returns the digits of an item's marker, which are empty for a bullet.
pub fn number(item: &str) -> &str {
    item.trim_start().split(|it: char| !it.is_ascii_digit()).next().unwrap_or_default()
}

/// Whether the markers only count the items. Others, such as "1986." or "8. Mai", are a part of the text.
pub fn are_only_counted(items: &[&str]) -> bool {
    let numbers = items.iter().filter_map(|item| number(item).parse::<usize>().ok());
    numbers.enumerate().all(|(index, number)| number <= index + 1)
}

/// Returns an item's text without its marker, and removes the marker's width of indentation from later lines.
pub fn text(item: &str) -> String {
    let marked = &item.trim_start()[number(item).len()..];
    let text = marked.get(1..).unwrap_or_default().trim_start_matches([' ', '\t']);
    let indent = item.len() - text.len();
    let outdent = |line: &'_ str| {
        let spaces = line.len() - line.trim_start_matches(' ').len();
        line[spaces.min(indent)..].to_owned()
    };
    text.lines().map(outdent).collect::<Vec<_>>().join("\n")
}
