//! Chooses what fits within `max_tokens`.
//!
//! To make room, tool results are shortened first. Then whole memories of the other sections are dropped, in
//! the order that `prioritise` gives. The oldest sets of short-term memory are dropped last.

use memoryd_protocol::{
    ContextOptions, Cut, Id, Memory, Message, Omission, Prioritise, Prompt, Role, Section, SectionTokens,
    Sections, limits,
};

use super::gather::{Gathered, Unit};
use super::render;
use super::render::SHOWN_BYTES;
use super::tokens::Counter;

/// Tool results are shortened down to this many tokens before any memory is left out.
const LEAST_TOOL_RESULT: usize = 64;
/// With fewer tokens of room than this, a memory is dropped instead of shortened, unless it is the only one.
const LEAST_SHORTENED: usize = 32;
/// Very few tokens are longer than this, so a text with more bytes for each token of the budget cannot fit.
const BYTES_PER_TOKEN: usize = 24;

struct Item {
    section: Section,
    memory: Memory,
    label: String,
    content: String,
    line: String,
    cost: usize,
    /// The number of bytes of `content` that the line shows.
    shown: usize,
}

impl Item {
    fn new(section: Section, memory: Memory, counter: &Counter) -> Self {
        let label = render::label(section, &memory);
        let content = render::content_of(&memory);
        let mut item = Self { section, memory, label, content, line: String::new(), cost: 0, shown: 0 };
        item.show(SHOWN_BYTES.min(BYTES_PER_TOKEN * counter.budget), counter);
        item
    }

    fn show(&mut self, bytes: usize, counter: &Counter) {
        self.shown = self.content.floor_char_boundary(bytes);
        self.line = render::line(&self.label, &self.content[..self.shown], self.shown < self.content.len());
        self.cost = counter.cost(&self.line);
    }

    /// Shows as much as fits in `room` tokens. Returns false if nothing fits.
    fn shorten(&mut self, room: usize, counter: &Counter) -> bool {
        if self.cost <= room {
            return true;
        }
        let mut fits = 0;
        let mut too_long = self.content.len().min(SHOWN_BYTES).min(BYTES_PER_TOKEN * room);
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
        self.content.floor_char_boundary(fits) > 0
    }
}

type Group = Vec<Item>;

fn cost_of<'a>(items: impl IntoIterator<Item = &'a Item>) -> usize {
    items.into_iter().map(|item| item.cost).sum()
}

/// Returns the highest cap on each cost that keeps their sum within `room`.
fn highest_cap(mut costs: Vec<usize>, mut room: usize) -> usize {
    costs.sort_unstable();
    for (done, &cost) in costs.iter().enumerate() {
        let share = room / (costs.len() - done);
        if cost > share {
            return share;
        }
        room -= cost;
    }
    usize::MAX
}

/// Splits a set into turns, newest first, and keeps each tool call with its results.
fn split(set: Group) -> Vec<Group> {
    let mut parts: Vec<Group> = Vec::new();
    for item in set.into_iter().rev() {
        let call = render::call_id(&item.memory);
        match parts.iter().position(|part| call.is_some() && render::call_id(&part[0].memory) == call) {
            Some(position) => parts[position].push(item),
            None => parts.push(vec![item]),
        }
    }
    parts
}

struct Page {
    counter: Counter,
    room: usize,
    items: Vec<Item>,
    dropped: Vec<(Section, Id)>,
}

impl Page {
    fn room_for(&self, group: &Group) -> usize {
        let section = group[0].section;
        let has_heading = self.items.iter().rev().any(|item| item.section == section);
        self.room.saturating_sub(if has_heading {
            0
        } else {
            self.counter.tokens(render::heading(section)) + 1
        })
    }

    /// Returns the group if it does not fit.
    fn add(&mut self, group: Group) -> Option<Group> {
        let Some(left) = self.room_for(&group).checked_sub(cost_of(&group)) else { return Some(group) };
        self.room = left;
        self.items.extend(group);
        None
    }

    /// Shortens the group's longest memories until it fits, or else leaves it out.
    fn add_shortened(&mut self, mut group: Group) {
        let room = self.room_for(&group);
        let cap = highest_cap(group.iter().map(|item| item.cost).collect(), room);
        let is_worth_it = room >= LEAST_SHORTENED || self.items.is_empty();
        let fits = is_worth_it && group.iter_mut().all(|item| item.shorten(cap, &self.counter));
        let left_over = if fits { self.add(group) } else { Some(group) };
        self.leave_out(left_over);
    }

    fn leave_out(&mut self, groups: impl IntoIterator<Item = Group>) {
        self.dropped.extend(groups.into_iter().flatten().map(|item| (item.section, item.memory.id)));
    }

    /// Adds sets, newest first and without gaps. Returns false if any had to be shortened or dropped.
    fn add_short_term(&mut self, sets: Vec<Group>) -> bool {
        let mut sets = sets.into_iter();
        let Some(too_large) = sets.find_map(|set| self.add(set)) else { return true };
        if self.items.is_empty() || too_large.len() == 1 {
            let mut parts = split(too_large).into_iter();
            if let Some(part) = parts.find_map(|part| self.add(part)) {
                self.add_shortened(part);
            }
            self.leave_out(parts);
        } else {
            self.leave_out([too_large]);
        }
        self.leave_out(sets);
        false
    }

    fn write(mut self) -> Prompt {
        // Turns are sorted by time. The other sections stay in order of priority.
        let is_turn = |item: &Item| matches!(item.section, Section::LongTerm | Section::ShortTerm);
        self.items.sort_by_key(|item| {
            (item.section, is_turn(item).then_some((item.memory.observed_at, item.memory.id)))
        });
        let mut text = String::new();
        let mut sections = Sections::default();
        let mut omitted = Vec::new();
        let mut turns = Vec::new();
        let mut before_turns = 0;
        let mut spans = [const { 0..0 }; 5];
        for Item { section, memory, line, content, shown, .. } in self.items {
            let is_shortened = shown < content.len();
            if sections.of(section).is_empty() {
                spans[section as usize].start = text.len();
                text += render::heading(section);
            }
            text += &line;
            spans[section as usize].end = text.len();
            if section == Section::ShortTerm {
                turns.push(render::message(&memory, &content[..shown], is_shortened));
            } else {
                before_turns = text.len();
            }
            omitted.extend(is_shortened.then_some(Omission {
                id: memory.id,
                section,
                reason: Cut::Shortened,
            }));
            sections.of(section).push(memory);
        }
        let dropped =
            self.dropped.into_iter().map(|(section, id)| Omission { id, section, reason: Cut::Dropped });
        omitted.extend(dropped.take(limits::PAGE_MEMORIES.saturating_sub(omitted.len())));
        let system =
            (before_turns > 0).then(|| Message { role: Role::System, content: text[..before_turns].into() });
        let messages = Some(system.into_iter().chain(turns).collect());
        let tokens = spans.map(|span| self.counter.tokens(&text[span]) as u64);
        let [working, user, discoveries, long_term, short_term] = tokens;
        Prompt {
            tokens: tokens.iter().sum(),
            section_tokens: SectionTokens { working, user, discoveries, long_term, short_term },
            max_tokens: self.counter.budget as u64,
            text,
            messages,
            sections,
            omitted,
        }
    }
}

fn shorten_tool_results(groups: &mut [Group], counter: &Counter) {
    let headings: usize =
        Section::ALL.iter().map(|&section| counter.tokens(render::heading(section)) + 1).sum();
    let (results, others): (Vec<_>, Vec<_>) =
        groups.iter_mut().flatten().partition(|item| render::is_tool_result(&item.memory));
    let room = counter.budget.saturating_sub(headings + cost_of(others.iter().map(|item| &**item)));
    let cap = highest_cap(results.iter().map(|item| item.cost).collect(), room).max(LEAST_TOOL_RESULT);
    for result in results {
        result.shorten(cap, counter);
    }
}

/// Every field of `options` must be set.
pub fn fit(Gathered { mut units, unread, .. }: Gathered, options: &ContextOptions) -> Prompt {
    if units.is_empty() && unread.is_empty() {
        // Returning early avoids loading the tokenizer.
        return Prompt {
            messages: Some(Vec::new()),
            max_tokens: options.max_tokens.unwrap_or(0),
            ..Prompt::default()
        };
    }
    let counter = Counter::new(options);

    let sets = units.iter().take_while(|unit| unit.section == Section::ShortTerm).count();
    let priority = |unit: &Unit| match options.prioritise {
        Some(Prioritise::Recency) if unit.relevance <= 1.0 => {
            (0.0, unit.memories.last().map(|memory| memory.observed_at))
        }
        _ => (unit.relevance, None),
    };
    units[sets..].sort_by(|a, b| priority(b).partial_cmp(&priority(a)).unwrap_or(std::cmp::Ordering::Equal));
    let items = |unit: Unit| {
        unit.memories.into_iter().map(|memory| Item::new(unit.section, memory, &counter)).collect()
    };
    let mut groups: Vec<Group> = units.into_iter().map(items).collect();
    shorten_tool_results(&mut groups, &counter);

    let others = groups.split_off(sets);
    let mut page = Page { room: counter.budget, counter, items: Vec::new(), dropped: unread };
    if page.add_short_term(groups) || page.items.is_empty() {
        let mut too_large =
            others.into_iter().filter_map(|group| page.add(group)).collect::<Vec<_>>().into_iter();
        if let Some(best) = too_large.next() {
            page.add_shortened(best);
        }
        page.leave_out(too_large);
    } else {
        page.leave_out(others);
    }
    page.write()
}
