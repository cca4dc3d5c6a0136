//! One memory's line in a context, which can be shortened to fit.

use memoryd_index::Excerpt;
use memoryd_protocol::{Id, Memory, Section};

use super::gather::Entry;
use super::render::{self, SHOWN_BYTES};
use super::tokens::Counter;

/// Very few tokens are longer than this, so a text with more bytes for each token of the budget cannot fit.
const BYTES_PER_TOKEN: usize = 24;

pub struct Item {
    pub section: Section,
    pub memory: Memory,
    pub later_than: Option<Id>,
    label: String,
    content: String,
    details: String,
    passages: Option<Excerpt>,
    /// The part of the content that the line shows, if that is not all of it.
    pub excerpt: Option<String>,
    /// The most bytes of content that the line may show.
    allowed: usize,
    pub line: String,
    pub cost: usize,
}

impl Item {
    /// A memory with matching passages starts with at most `passage_bytes` of them.
    pub fn new(section: Section, entry: Entry, passage_bytes: usize, counter: &Counter) -> Self {
        let Entry { memory, details, passages, later_than } = entry;
        let bytes = if passages.is_some() { passage_bytes } else { SHOWN_BYTES };
        let mut item = Self {
            section,
            label: render::label(section, &memory, later_than.is_some()),
            content: render::content_of(&memory),
            memory,
            later_than,
            details,
            passages,
            excerpt: None,
            allowed: 0,
            line: String::new(),
            cost: 0,
        };
        item.show(bytes.min(BYTES_PER_TOKEN * counter.budget), counter);
        item
    }

    pub fn shown(&self) -> &str {
        self.excerpt.as_deref().unwrap_or(&self.content)
    }

    fn show(&mut self, bytes: usize, counter: &Counter) {
        self.allowed = bytes.min(SHOWN_BYTES).min(self.content.len());
        self.excerpt = (self.allowed < self.content.len()).then(|| match &self.passages {
            Some(passages) => {
                passages.within(self.memory.content.text.as_deref().unwrap_or_default(), self.allowed)
            }
            None => render::start_of(&self.content, self.allowed),
        });
        self.line = render::line(&self.label, self.shown(), &self.details);
        self.cost = counter.cost(&self.line);
    }

    /// Shows as much as fits in `room` tokens. Returns false if nothing fits.
    pub fn shorten(&mut self, room: usize, counter: &Counter) -> bool {
        if self.cost <= room {
            return true;
        }
        let mut fits = 0;
        let mut too_long = self.allowed.min(BYTES_PER_TOKEN * room);
        while fits + 1 < too_long {
            let middle = fits.midpoint(too_long);
            self.show(middle, counter);
            if self.cost <= room {
                fits = middle;
            } else {
                too_long = middle;
            }
        }
        self.show(fits, counter);
        !self.shown().is_empty()
    }

    /// Shows the whole memory in place of its passages, or else more of them, if that takes at most `room` more
    /// tokens. Returns the room that is left.
    pub fn lengthen(&mut self, room: usize, counter: &Counter) -> usize {
        if self.passages.is_none() || self.excerpt.is_none() {
            return room;
        }
        let (allowed, most) = (self.allowed, self.cost + room);
        for bytes in [self.content.len(), 2 * allowed] {
            if bytes <= BYTES_PER_TOKEN * most {
                self.show(bytes, counter);
                if self.cost <= most {
                    return most - self.cost;
                }
            }
        }
        self.show(allowed, counter);
        room
    }
}
