//! Turns blocks into notes. Each top-level bullet is a note, and so is each paragraph with the code or table after it.

use std::ops::Range;

use pulldown_cmark::HeadingLevel;

use super::blocks::{Block, Kind};
use super::bullets::{self, LeadIn};

/// In plain text, more lines than this that each start anew are a list, and not one wrapped paragraph.
const LINES_OF_A_LIST: usize = 12;

pub struct Note {
    pub offset: usize,
    pub headings: Vec<String>,
    /// This is empty for an empty bullet.
    pub text: String,
    /// The text that version 0.1.0 stored for it, which had no lead-in and joined a section's paragraphs.
    pub first_form: Option<String>,
}

struct Heading {
    level: HeadingLevel,
    text: String,
    offset: usize,
    /// Whether a note with a text is under it.
    has_content: bool,
}

#[derive(Default)]
struct Reader<'a> {
    source: &'a str,
    is_plain_text: bool,
    headings: Vec<Heading>,
    /// The blocks of the note that is not finished yet.
    open: Option<Range<usize>>,
    ends_with_paragraph: bool,
    lead_in: Option<LeadIn>,
    /// The section's blocks that are not lists, and the position in `notes` of the first note made from them.
    prose: Vec<&'a str>,
    first_of_prose: Option<usize>,
    notes: Vec<Note>,
}

fn tidy(text: &str) -> String {
    text.trim().lines().map(str::trim_end).collect::<Vec<_>>().join("\n")
}

fn is_one_note_per_line(paragraph: &str) -> bool {
    let lines: Vec<&str> = paragraph.lines().collect();
    let starts_anew = |line: &&str| !line.starts_with(|it: char| it.is_lowercase() || it.is_whitespace());
    let is_list = lines.len() > LINES_OF_A_LIST && !lines.iter().any(|line| bullets::is_label(line));
    lines.iter().all(starts_anew) && (is_list || lines.iter().all(|line| bullets::ends_sentence(line)))
}

impl Reader<'_> {
    fn add(&mut self, offset: usize, text: &str, first_form: Option<&str>) {
        let headings = self.headings.iter().map(|it| it.text.clone()).filter(|it| !it.is_empty()).collect();
        let text = tidy(text);
        self.headings.iter_mut().for_each(|heading| heading.has_content |= !text.is_empty());
        self.notes.push(Note { offset, headings, text, first_form: first_form.map(tidy) });
    }

    fn finish_prose(&mut self) {
        let Some(range) = self.open.take() else { return };
        self.first_of_prose.get_or_insert(self.notes.len());
        let text = self.source[range.clone()].trim_end();
        if text.is_empty() || !self.is_plain_text || !is_one_note_per_line(text) {
            return self.add(range.start, text, None);
        }
        let mut offset = range.start;
        for line in text.split_inclusive('\n') {
            self.add(offset, line, None);
            offset += line.len();
        }
    }

    fn add_prose(&mut self, range: Range<usize>, is_paragraph: bool) {
        let source = self.source;
        let follows_label = self.prose.last().is_some_and(|last| bullets::is_label(last));
        if is_paragraph && !follows_label {
            self.finish_prose();
        }
        self.prose.push(source[range.clone()].trim());
        self.open = Some(self.open.as_ref().map_or(range.start, |open| open.start)..range.end);
        (self.ends_with_paragraph, self.lead_in) = (is_paragraph, None);
    }

    fn add_list(&mut self, start: usize, ranges: &[Range<usize>]) {
        let source = self.source;
        if let Some(open) = self.open.clone().filter(|_| self.ends_with_paragraph) {
            let before = &source[open.start..start];
            let is_attached = before[before.trim_end().len()..].matches('\n').count() < 2;
            self.lead_in = LeadIn::of(before, is_attached);
        }
        let items: Vec<&str> = ranges.iter().map(|range| &source[range.clone()]).collect();
        let texts: Vec<String> = items.iter().map(|item| bullets::text(item)).collect();
        let has_text = |text: &String| !["", "[ ]"].contains(&text.trim());
        if texts.iter().any(has_text) && self.lead_in.as_ref().is_some_and(|it| it.is_whole_paragraph) {
            self.open = None;
        }
        self.finish_prose();
        let are_only_counted = bullets::are_only_counted(&items);
        for ((range, item), text) in ranges.iter().zip(items).zip(texts) {
            let own = if are_only_counted { text.trim() } else { item.trim() };
            let full = self.lead_in.as_ref().map_or(own.into(), |lead_in| lead_in.before(own));
            let offset = range.start + item.len() - item.trim_start().len();
            self.add(offset, if has_text(&text) || !are_only_counted { &full } else { "" }, Some(&text));
        }
    }

    /// `next` is the level of the heading that ends the section.
    fn end_section(&mut self, next: HeadingLevel) {
        self.finish_prose();
        if let Some(first) = self.first_of_prose.take() {
            self.notes[first].first_form = Some(tidy(&self.prose.join("\n\n")));
        }
        // A heading with nothing under it is a note by itself.
        while let Some(Heading { text, offset, has_content, .. }) =
            self.headings.pop_if(|it| it.level >= next)
        {
            if !has_content {
                self.add(offset, &text, Some(&text));
            }
        }
        (self.prose, self.lead_in) = (Vec::new(), None);
    }
}

pub fn read(source: &str, blocks: Vec<Block>, is_plain_text: bool) -> Vec<Note> {
    let mut reader = Reader { source, is_plain_text, ..Reader::default() };
    for Block { kind, range } in blocks {
        match kind {
            Kind::Heading(level, text) => {
                reader.end_section(level);
                reader.headings.push(Heading {
                    level,
                    text: text.trim().into(),
                    offset: range.start,
                    has_content: false,
                });
            }
            Kind::Paragraph => reader.add_prose(range, true),
            Kind::Other => reader.add_prose(range, false),
            Kind::List(items) => reader.add_list(range.start, &items),
            Kind::Rule => {
                reader.finish_prose();
                reader.lead_in = None;
            }
        }
    }
    reader.end_section(HeadingLevel::H1);
    reader.notes
}
