//! Splits Markdown into its top-level blocks.

use std::ops::Range;

use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag};

/// A longer heading is read as a paragraph, since it would be repeated in every note under it.
const HEADING_BYTES: usize = 500;

pub enum Kind {
    Heading(HeadingLevel, String),
    Paragraph,
    /// The ranges of its items.
    List(Vec<Range<usize>>),
    Rule,
    /// Code, a table, a quotation, HTML, or the definition of a link or a footnote.
    Other,
}

pub struct Block {
    pub kind: Kind,
    pub range: Range<usize>,
}

/// The parser reports nothing for the definition of a link.
fn add_gap(blocks: &mut Vec<Block>, source: &str, end: usize) {
    let start = blocks.last().map_or(0, |block| block.range.end);
    if let Some(gap) = source.get(start..end).filter(|gap| !gap.trim().is_empty()) {
        blocks.push(Block { kind: Kind::Other, range: end - gap.trim_start().len()..end });
    }
}

/// Markdown makes a heading of any text above `---`, which people also write just to separate notes.
fn as_paragraph(block: &Block, source: &str, has_rules: bool) -> Option<Range<usize>> {
    let Kind::Heading(level, heading) = &block.kind else { return None };
    let is_long = heading.len() > HEADING_BYTES;
    let Some((text, underline)) = source[block.range.clone()].trim_end().rsplit_once('\n') else {
        return is_long.then(|| block.range.clone());
    };
    let is_prose = (has_rules && underline.trim() == "---")
        || text.contains('\n')
        || text.trim_end().ends_with(['.', '!']);
    (is_long || (is_prose && *level == HeadingLevel::H2))
        .then(|| block.range.start..block.range.start + text.len())
}

pub fn split(source: &str) -> Vec<Block> {
    let (mut blocks, mut depth) = (Vec::<Block>::new(), 0);
    for (event, range) in Parser::new_ext(source, Options::ENABLE_TABLES).into_offset_iter() {
        if depth == 0 {
            add_gap(&mut blocks, source, range.start);
            let kind = match &event {
                Event::Start(Tag::Heading { level, .. }) => Kind::Heading(*level, String::new()),
                Event::Start(Tag::Paragraph) => Kind::Paragraph,
                Event::Start(Tag::List(_)) => Kind::List(Vec::new()),
                Event::Rule => Kind::Rule,
                _ => Kind::Other,
            };
            blocks.push(Block { kind, range: range.clone() });
        }
        match (&event, blocks.last_mut().map(|block| &mut block.kind)) {
            (Event::Start(Tag::Item), Some(Kind::List(items))) if depth == 1 => items.push(range),
            (
                Event::Text(text) | Event::Code(text) | Event::InlineHtml(text),
                Some(Kind::Heading(_, heading)),
            ) => {
                heading.push_str(text);
            }
            (Event::SoftBreak | Event::HardBreak, Some(Kind::Heading(_, heading))) => heading.push(' '),
            _ => {}
        }
        match event {
            Event::Start(_) => depth += 1,
            Event::End(_) => depth -= 1,
            _ => {}
        }
    }
    add_gap(&mut blocks, source, source.len());

    let has_rules = blocks.iter().any(|block| matches!(block.kind, Kind::Rule));
    for block in &mut blocks {
        if let Some(range) = as_paragraph(block, source, has_rules) {
            *block = Block { kind: Kind::Paragraph, range };
        }
    }
    blocks
}
