//! Fills a token budget with memories.

use memoryd_client::protocol::Id;
use memoryd_projects::Collections;

use crate::render::Entry;
use crate::tokens;

/// A memory is left out if less than this of it would fit.
const FEWEST_TOKENS: usize = 30;
/// The room for the note that says how much of a memory is left out.
const CUT_TOKENS: usize = 10;

pub struct Page<'a> {
    collections: &'a Collections,
    tokens_left: usize,
    lines: Vec<String>,
    /// The memories on the page, in order.
    pub ids: Vec<Id>,
}

impl<'a> Page<'a> {
    pub fn new(collections: &'a Collections, tokens: usize) -> Self {
        Self { collections, tokens_left: tokens, lines: Vec::new(), ids: Vec::new() }
    }

    /// Adds a line whether or not it fits.
    pub fn add_line(&mut self, line: String) {
        self.tokens_left = self.tokens_left.saturating_sub(tokens::count(&line) + 1);
        self.lines.push(line);
    }

    /// Adds the entries that fit, with at most `each` tokens of text each, and leaves `reserve` tokens unused.
    /// The heading is added with the first of them. Returns the number of entries that did not fit.
    pub fn add<'m>(
        &mut self,
        heading: Option<&str>,
        entries: impl IntoIterator<Item = impl Into<Entry<'m>>>,
        each: usize,
        reserve: usize,
    ) -> usize {
        let (mut heading, mut left_out) = (heading, 0);
        for entry in entries.into_iter().map(Into::into) {
            if self.ids.contains(&entry.id()) {
                continue;
            }
            let (label, body) = (entry.label(self.collections), entry.body());
            let fixed = tokens::count(&label) + heading.map_or(0, tokens::count) + CUT_TOKENS;
            let room = self.tokens_left.saturating_sub(reserve + fixed).min(each);
            let shown = tokens::bytes_within(&body, room);
            if shown < body.len() && room < FEWEST_TOKENS {
                left_out += 1;
                continue;
            }
            if let Some(heading) = heading.take() {
                self.add_line(heading.into());
            }
            self.add_line(Entry::line(&label, &body, shown));
            self.ids.push(entry.id());
        }
        left_out
    }

    pub fn text(&self) -> String {
        self.lines.join("\n")
    }
}
