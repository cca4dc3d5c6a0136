//! Reads Markdown notes. Each top-level bullet becomes a memory, and so does the rest of each section.

use std::ops::Range;

use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag, TagEnd};
use serde_json::json;

use crate::parsed::{NO_TEXT, Parsed, ParsedRecords};
use crate::position::Position;

#[derive(Default)]
struct Notes<'a> {
    source: &'a str,
    line_starts: Vec<usize>,
    headings: Vec<(HeadingLevel, String)>,
    /// The section's blocks that are not lists.
    prose: Vec<Range<usize>>,
    /// Whether the last heading has any content under it.
    has_content: bool,
    parsed_records: Vec<(usize, Parsed)>,
}

/// Returns a bullet's text without its marker, and removes the marker's width of indentation from later
/// lines.
fn bullet(item: &str) -> String {
    let marked = item.trim_start().trim_start_matches(|it: char| it.is_ascii_digit());
    let text = marked.get(1..).unwrap_or_default().trim_start_matches([' ', '\t']);
    let indent = item.len() - text.len();
    let outdent = |line: &'_ str| {
        let spaces = line.len() - line.trim_start_matches(' ').len();
        line[spaces.min(indent)..].to_owned()
    };
    text.lines().map(outdent).collect::<Vec<_>>().join("\n")
}

impl Notes<'_> {
    /// "Peanuts" means little without "Allergies", so the nearest heading goes with the text.
    fn add(&mut self, offset: usize, text: &str) {
        let text = text.trim().lines().map(str::trim_end).collect::<Vec<_>>().join("\n");
        let headings: Vec<_> = self.headings.iter().map(|(_, it)| it).filter(|it| !it.is_empty()).collect();
        let parsed = match headings.last() {
            _ if text.is_empty() => NO_TEXT,
            Some(heading) => {
                json!({"text": format!("{heading}: {text}"), "meta": {"headings": headings}}).into()
            }
            None => json!({"text": text}).into(),
        };
        self.has_content = true;
        self.parsed_records.push((offset, parsed));
    }

    /// `next` is the level of the heading that ends the section.
    fn end_section(&mut self, offset: usize, next: HeadingLevel) {
        let prose = std::mem::take(&mut self.prose);
        if let Some(first) = prose.first() {
            let blocks: Vec<_> = prose.iter().map(|block| self.source[block.clone()].trim()).collect();
            self.add(first.start, &blocks.join("\n\n"));
        } else if !self.has_content
            && let Some((_, heading)) = self.headings.pop_if(|(level, _)| *level >= next)
        {
            // A heading with nothing under it is a note by itself.
            self.add(offset, &heading);
        }
        self.headings.retain(|(level, _)| *level < next);
    }
}

pub fn read(source: &str) -> ParsedRecords<'static> {
    let line_starts = source.match_indices('\n').map(|(at, _)| at + 1).collect();
    let mut notes = Notes { source, line_starts, ..Notes::default() };
    let mut depth = 0;
    let (mut in_heading, mut in_list) = (false, false);
    let options = Options::ENABLE_YAML_STYLE_METADATA_BLOCKS | Options::ENABLE_TABLES;
    for (event, range) in Parser::new_ext(source, options).into_offset_iter() {
        match (&event, depth) {
            (Event::Start(Tag::Heading { level, .. }), 0) => {
                notes.end_section(range.start.saturating_sub(1), *level);
                notes.headings.push((*level, String::new()));
                notes.has_content = false;
                in_heading = true;
            }
            (Event::Start(Tag::List(_)), 0) => in_list = true,
            (Event::End(TagEnd::Heading(_) | TagEnd::List(_)), 1) => (in_heading, in_list) = (false, false),
            (Event::Start(Tag::Item), 1) if in_list => notes.add(range.start, &bullet(&source[range])),
            (Event::Start(Tag::MetadataBlock(_)), 0) if source[..range.start].trim().is_empty() => {
                notes.parsed_records.push((range.start, Parsed::Skipped("block of front matter")));
            }
            (Event::Start(_), 0) => notes.prose.push(range),
            (Event::Text(text) | Event::Code(text), _) if in_heading => {
                if let Some((_, heading)) = notes.headings.last_mut() {
                    heading.push_str(text);
                }
            }
            _ => {}
        }
        match event {
            Event::Start(_) => depth += 1,
            Event::End(_) => depth -= 1,
            _ => {}
        }
    }
    notes.end_section(source.len().saturating_sub(1), HeadingLevel::H1);
    notes.parsed_records.sort_by_key(|(offset, _)| *offset);
    let Notes { parsed_records, line_starts, .. } = notes;
    let line = move |offset| Position::Line(line_starts.partition_point(|&start| start <= offset) as u64 + 1);
    Box::new(parsed_records.into_iter().map(move |(offset, parsed)| Ok((line(offset), parsed))))
}
